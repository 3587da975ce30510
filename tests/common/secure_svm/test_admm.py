"""The solver's parts, and several problems on one feature matrix."""

import numpy as np
import pytest

from ppsvm_common.compute.ring import from_ring, to_ring
from ppsvm_common.options import SvmOptions
from ppsvm_common.secure_svm.admm import Solver
from ppsvm_common.secure_svm.duality_gap import has_converged
from ppsvm_common.secure_svm.inputs import JobLimits
from ppsvm_common.secure_svm.inverse import Inverter
from ppsvm_common.secure_svm.precision import FEATURE_BITS, INVERSE_BITS, RELAXATION, Costs, Geometry, ladder
from ppsvm_common.secure_svm.train import shared_features, shared_labels
from tests.support.memory import run_program
from tests.support.secure_jobs import excess, optimum, partition, summary_of, table


async def masked(engine, values, bits):
    return await engine.mask(engine.input(to_ring(values, bits) if engine.role.index == 0 else None, values.shape))


@pytest.mark.parametrize("size", [30, 300])
@pytest.mark.parametrize("condition", [1, 1e3, 1e6])
def test_each_inverse_is_close_and_never_overshoots(condition, size):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(size, size)))[0]
    gram = axes * np.append(np.geomspace(1 / condition, 1, size - 1), 0) * 400 @ axes.T
    uneven = random.uniform(1, 1.1, size) * 500 / condition
    ladder = [(1, 10), (4.4, 12), (20, 14), (1, 10), (0.6, 10), (300, 18), (2, 11)]

    async def program(engine):
        inverter, opened = Inverter(engine, await masked(engine, gram, 32), 32), []
        for times, norm_bits in ladder:
            inverse = await inverter.invert(times * uneven, norm_bits)
            opened.append(from_ring(await engine.open(inverse, "inverse"), INVERSE_BITS + norm_bits))
        return opened

    for (times, _), inverse in zip(ladder, run_program(program, 2)[0], strict=True):
        eigenvalues = np.linalg.eigvals(inverse @ (gram + np.diag(times * uneven)))
        assert np.abs(eigenvalues - 0.95).max() < 0.08, times


def test_inverses_under_very_uneven_ridges_stay_in_range():
    """Unscaled columns of very different spread, of which one is the sum of the others."""
    start, duration = np.random.default_rng(0).normal(size=(2, 500)) * [[1024], [1]]
    units = np.array([1024, 1024, 1])
    cells = np.column_stack([start, start + duration, duration]) / units
    gram, ridges = cells.T @ cells, [ridge / units**2 for ridge in (1500, 150, 15, 1.5, 7)]

    async def program(engine):
        inverter = Inverter(engine, await masked(engine, gram, 32), 32)
        return [from_ring(await engine.open(await inverter.invert(r, 12), "test"), INVERSE_BITS + 12) for r in ridges]

    for ridge, inverse in zip(ridges, run_program(program, 2)[0], strict=True):
        eigenvalues = np.linalg.eigvals(inverse @ (gram + np.diag(ridge))).real
        assert eigenvalues.min() > 0 and eigenvalues.max() < 1.1


def test_a_near_inverse_takes_a_fraction_of_the_messages_and_a_repeat_none():
    log, counts = [], []

    async def program(engine):
        inverter = Inverter(engine, await masked(engine, np.diag(np.geomspace(1e-3, 900, 8)), 32), 32)
        for ridge in 0.002, 0.009, 0.002:
            await engine.open(await inverter.invert(np.full(8, ridge), 10), "inverse")
            if engine.is_coordinator:
                counts.append(sum(tag == "shares/dealt" for _, _, tag, _ in log))

    run_program(program, 2, log)
    first, near, repeat = np.diff(counts, prepend=0)
    assert repeat == 0 < near <= first / 2


@pytest.mark.parametrize("rows", [600, 30], ids=["tall", "wide"])
def test_folds_and_warm_starts_share_one_matrix_and_open_no_weights(rows):
    cells, labels = table(rows, 8 if rows > 100 else 60)
    summary, (holdings, layouts) = summary_of(cells, labels), partition(cells, labels, "arbitrary", 2)
    used, log, all_costs = np.arange(rows) % 5 > 0, [], [0.5, 1.0, 4.0]

    async def program(engine):
        own = layouts if engine.is_coordinator else holdings[engine.role.index]
        features = await shared_features(engine, own, summary, SvmOptions(kernel="linear"), JobLimits(100, 10, False))
        solver, positive = Solver(engine, features, leaves_out=True), await shared_labels(engine, own, summary)
        fold, solutions = await masked(engine, (~used * (2.0 * labels - 1))[:, None], 0), [None]
        for c in [*all_costs, all_costs[-1]]:
            solutions.append(await solver.solve(positive, Costs((c, c), c), 1e-3, fold, solutions[-1]))
        assert not any(tag == "open/weights" for _, _, tag, _ in log)
        scores = await engine.open(await engine.matmul(features.matrix, solutions[1].weights), "scores")
        weights = [(await engine.open(s.weights, "test")).view(np.int64) * s.weight_units for s in solutions[1:-1]]
        return weights, scores.view(np.int64) * solutions[1].score_unit, [s.steps for s in solutions[1:]]

    weights, scores, steps = run_program(program, 2, log)[0]
    for c, found in zip(all_costs, weights, strict=True):
        assert excess(found[:, 0], cells[used], labels[used] == 1, c) < 1e-3
    assert np.allclose(scores, cells @ weights[0][:-1] + weights[0][-1], atol=1e-3)
    assert steps[-1] < steps[0]


@pytest.mark.parametrize("fault", ["none", "weights", "pull", "misfit", "huge weights", "huge misfit"])
def test_only_the_optimum_is_certified(fault):
    cells, labels = table(500, 5)
    design, signs = np.c_[cells, np.ones(500)], 2.0 * labels[:, None] - 1
    rung = ladder(Geometry.of(500, np.full(6, FEATURE_BITS), np.ones(6), 10.0), Costs((1.0, 1.0), 1.0), 1e-3)[0]
    weights = optimum(cells, labels == 1, 1.0)[:, None]
    pull = 2 / rung.rho * signs * np.maximum(1 - signs * (design @ weights), 0)
    misfit = np.full_like(pull, {"misfit": 0.05, "huge misfit": 20 / RELAXATION}.get(fault, 0))
    weights[0] += {"weights": 1.5, "huge weights": 2.0**11 * rung.rho / RELAXATION}.get(fault, 0)
    pull += 0.02 * (fault == "pull") * (signs > 0)

    async def program(engine):
        vectors = [await masked(engine, RELAXATION * vector, rung.vector_bits + 2) for vector in (pull, misfit)]
        return await has_converged(
            engine,
            rung,
            await masked(engine, design, FEATURE_BITS),
            await masked(engine, signs, 0),
            await masked(engine, RELAXATION * weights, rung.weight_bits),
            *vectors,
        )

    assert run_program(program, 2) == [fault == "none"] * 3
