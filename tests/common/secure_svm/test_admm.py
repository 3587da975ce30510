"""The solver's parts, and several problems on one feature matrix."""

import numpy as np
import pytest

from ppsvm_common.compute.ring import to_ring
from ppsvm_common.mpc import Fixed
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.admm import Solver
from ppsvm_common.secure_svm.duality_gap import has_converged
from ppsvm_common.secure_svm.inverse import Inverter
from ppsvm_common.secure_svm.labels import SharedLabels, share_labels
from ppsvm_common.secure_svm.precision import FEATURE_BITS, RELAXATION, Costs, Geometry, plan_penalties
from ppsvm_common.secure_svm.train import shared_features
from tests.support.memory import run_program
from tests.support.secure_jobs import excess, optimum, run_job, table


async def masked(engine, values, bits):
    own = to_ring(values, bits) if engine.role.index == 0 else None
    return await Fixed(engine, engine.input(own, values.shape), bits).mask()


async def opened_weights(solution):
    return await solution.weights.open("test") / (RELAXATION * solution.penalty.geometry.units[:, None])


@pytest.mark.parametrize("size", [30, 300])
@pytest.mark.parametrize("condition", [1, 1e3, 1e6])
def test_each_inverse_is_close_and_never_overshoots(condition, size):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(size, size)))[0]
    gram = axes * np.append(np.geomspace(1 / condition, 1, size - 1), 0) * 400 @ axes.T
    uneven = random.uniform(1, 1.1, size) * 500 / condition
    ridges = [(1, 10), (4.4, 12), (20, 14), (1, 10), (0.6, 10), (300, 18), (2, 11)]

    async def program(engine):
        inverter, opened = Inverter(await masked(engine, gram, 32)), []
        for times, norm_bits in ridges:
            inverse = await inverter.invert(times * uneven, norm_bits)
            opened.append(await inverse.open("inverse"))
        return opened

    for (times, _), inverse in zip(ridges, run_program(program, 2)[0], strict=True):
        eigenvalues = np.linalg.eigvals(inverse @ (gram + np.diag(times * uneven)))
        assert np.abs(eigenvalues - 0.95).max() < 0.08, times


def test_inverses_under_very_uneven_ridges_stay_in_range():
    """Unscaled columns of very different spread, of which one is the sum of the others."""
    start, duration = np.random.default_rng(0).normal(size=(2, 500)) * [[1024], [1]]
    units = np.array([1024, 1024, 1])
    cells = np.column_stack([start, start + duration, duration]) / units
    gram, ridges = cells.T @ cells, [ridge / units**2 for ridge in (1500, 150, 15, 1.5, 7)]

    async def program(engine):
        inverter = Inverter(await masked(engine, gram, 32))
        return [await (await inverter.invert(ridge, 12)).open("test") for ridge in ridges]

    for ridge, inverse in zip(ridges, run_program(program, 2)[0], strict=True):
        eigenvalues = np.linalg.eigvals(inverse @ (gram + np.diag(ridge))).real
        assert eigenvalues.min() > 0 and eigenvalues.max() < 1.1


def test_a_near_inverse_takes_a_fraction_of_the_messages_and_a_repeat_none():
    log, counts = [], []

    async def program(engine):
        inverter = Inverter(await masked(engine, np.diag(np.geomspace(1e-3, 900, 8)), 32))
        for ridge in 0.002, 0.009, 0.002:
            await (await inverter.invert(np.full(8, ridge), 10)).open("inverse")
            if engine.is_coordinator:
                counts.append(sum(tag == "shares/dealt" for _, _, tag, _ in log))

    run_program(program, 2, log)
    first, near, repeat = np.diff(counts, prepend=0)
    assert repeat == 0 < near <= first / 2


@pytest.mark.parametrize("rows", [600, 30], ids=["tall", "wide"])
def test_folds_and_warm_starts_share_one_matrix_and_open_no_weights(rows):
    cells, labels = table(rows, 8 if rows > 100 else 60)
    used, log, all_costs = np.arange(rows) % 5 > 0, [], [0.5, 1.0, 4.0]

    async def program(job):
        features = await shared_features(job, SvmOptions(kernel="linear"))
        solver, classes = Solver(features, leaves_out=True), (await share_labels(job)).classes
        fold = SharedLabels(classes, await masked(job.engine, (~used * (2.0 * labels - 1))[:, None], 0))
        solutions = [None]
        for c in [*all_costs, all_costs[-1]]:
            solutions.append(await solver.solve(fold, Costs((c, c), c), 1e-3, solutions[-1]))
        assert not any(tag == "open/weights" for _, _, tag, _ in log)
        scores = await (await (features.matrix @ solutions[1].weights)).open("scores") / RELAXATION
        return [await opened_weights(s) for s in solutions[1:-1]], scores, [s.steps for s in solutions[1:]]

    weights, scores, steps = run_job(program, cells, labels, "arbitrary", 2, log)[0]
    for c, found in zip(all_costs, weights, strict=True):
        assert excess(found[:, 0], cells[used], labels[used] == 1, c) < 1e-3
    assert np.allclose(scores, cells @ weights[0][:-1] + weights[0][-1], atol=1e-3)
    assert steps[-1] < steps[0]


@pytest.mark.parametrize("fault", ["none", "weights", "dual", "residual", "huge weights", "huge residual"])
def test_only_the_optimum_passes_the_test_of_the_gap(fault):
    cells, labels = table(500, 5)
    design, signs = np.c_[cells, np.ones(500)], 2.0 * labels[:, None] - 1
    penalty = plan_penalties(Geometry(500, np.full(6, FEATURE_BITS), np.ones(6), 10.0), Costs((1.0, 1.0), 1.0), 1e-3)[0]
    weights = optimum(cells, labels == 1, 1.0)[:, None]
    dual = 2 / penalty.rho * signs * np.maximum(1 - signs * (design @ weights), 0)
    residual = np.full_like(dual, {"residual": 0.05, "huge residual": 20 / RELAXATION}.get(fault, 0))
    weights[0] += {"weights": 1.5, "huge weights": 2.0**11 * penalty.rho / RELAXATION}.get(fault, 0)
    dual += 0.02 * (fault == "dual") * (signs > 0)

    async def program(engine):
        vectors = [await masked(engine, RELAXATION * vector, penalty.relaxed_bits) for vector in (dual, residual)]
        return await has_converged(
            penalty,
            await masked(engine, design, FEATURE_BITS),
            await masked(engine, signs, 0),
            await masked(engine, RELAXATION * weights, penalty.weight_bits),
            *vectors,
        )

    assert run_program(program, 2) == [fault == "none"] * 3
