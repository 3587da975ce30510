"""Liu's surrogate SVM (2016): the squared hinge with a penalised bias.

    minimise  (|w|^2 + b^2) / 2 + sum(cost * max(0, 1 - y (w . phi(x) + b))^2)

In signed dual variables, `w = sum(beta * phi(x))`, `b = sum(beta)`, and `y * beta >= 0`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.kernels import kernel_matrix
from ppsvm_common.errors import BadInput, NotConverged
from ppsvm_common.options import Kernel, SurrogateRoute
from ppsvm_common.svm.nystrom import whitening_matrix
from ppsvm_coordinator.solvers.decomposition import SolverSettings, decompose
from ppsvm_coordinator.solvers.dual import BinarySolution, Dual, Iterate
from ppsvm_coordinator.solvers.kernel_rows import KernelData
from ppsvm_coordinator.solvers.newton import Loss, minimise
from ppsvm_coordinator.solvers.remedies import Remedy, not_converged

MOST_LANDMARKS = 1024
_MOST_NEWTON_STEPS, _MOST_UPDATES, _MOST_BIAS_STEPS = 500, 200_000, 50
_MOST_UPDATE_WORK = 5e10  # Multiply-adds.


def prepare(
    rows: Floats, cost: Floats, route: SurrogateRoute, kernel: Kernel
) -> Callable[[Floats, SolverSettings], BinarySolution]:
    """Do the work that is common to all classes, and return a solver for one vector of signs."""
    convex = kernel.name == "rbf" or (kernel.name == "poly" and kernel.coef0 >= 0)
    if convex and route == "newton":
        data = KernelData(kernel, rows)
        return lambda signs, settings: _on_kernel(data, signs, cost, settings)
    if convex and len(rows) > MOST_LANDMARKS:
        cause = f"the multiplicative update takes at most {MOST_LANDMARKS:,} rows with the {kernel.name} kernel."
        raise BadInput(cause, Remedy.NEWTON_OR_LINEAR)
    features, basis = _features(rows, kernel)
    method = _newton if route == "newton" else _multiplicative

    def on_features(signs: Floats, settings: SolverSettings) -> BinarySolution:
        solved, beta, steps = method(features, signs, cost, settings)
        linear = solved[:-1] if basis is None else basis @ solved[:-1]
        if kernel.name != "linear":
            return BinarySolution(np.arange(len(linear)), linear, solved[-1], steps)
        support = np.flatnonzero(beta != 0)
        return BinarySolution(support, beta[support], solved[-1], steps, weights=linear)

    return on_features


def _features(table: Floats, kernel: Kernel) -> tuple[Floats, Floats | None]:
    """Return explicit features that end in a column of ones, and the map from their weights to the model's."""
    basis = None
    if kernel.name != "linear":
        # An indefinite kernel leaves the dual unbounded, so only its positive part is kept.
        centres = table[:MOST_LANDMARKS]  # The examples come in a scrambled order.
        basis = whitening_matrix(kernel_matrix(kernel, centres, centres), relative_floor=1e-10)
        batches = np.array_split(table, -(-len(table) // 4096))
        table = np.concatenate([kernel_matrix(kernel, batch, centres) @ basis for batch in batches])
    elif table.shape[1] > len(table):
        # The weights lie in the span of the rows, which is the smaller side.
        basis, triangle = np.linalg.qr(table.T)
        table = triangle.T
    return np.ascontiguousarray(np.column_stack([table, np.ones(len(table))])), basis


def _bounds(signs: Floats) -> tuple[Floats, Floats]:
    return np.minimum(signs * np.inf, 0.0), np.maximum(signs * np.inf, 0.0)


def _newton(features: Floats, signs: Floats, cost: Floats, settings: SolverSettings) -> tuple[Floats, Floats, int]:
    zeros, loss = np.zeros(features.shape[1]), Loss(signs, 2 * cost, *_bounds(signs))
    found = minimise(features, loss, zeros + 1, zeros, zeros, _MOST_NEWTON_STEPS, lambda: settings.progress(0.5))
    if not found.reached:
        raise not_converged(found.steps, Remedy.LOWER_C)
    return found.weights, found.beta, found.steps


def multiplicative_updates(signed: Floats, cost: Floats) -> Iterator[Floats]:
    """Iterate Liu's equation 3.38 from u = 1, where `signed` is y * [A, 1]. No update raises the dual objective."""
    plus, minus = np.maximum(signed, 0), np.maximum(-signed, 0)
    u = np.ones(len(signed))
    while True:
        yield u
        from_plus, from_minus = u @ plus, u @ minus
        alike = plus @ from_plus + minus @ from_minus
        unlike = plus @ from_minus + minus @ from_plus
        # The floor keeps a vanishing u out of the slow subnormal range.
        u = np.maximum(u * (1 + alike + unlike) / (u / (2 * cost) + 2 * alike), 1e-200)


def _multiplicative(
    features: Floats, signs: Floats, cost: Floats, settings: SolverSettings
) -> tuple[Floats, Floats, int]:
    signed = signs[:, None] * features
    most = min(_MOST_UPDATES, max(1000, int(_MOST_UPDATE_WORK / (6 * signed.size))))
    for step, u in enumerate(multiplicative_updates(signed, cost)):
        settings.progress(step / most)
        if step % 20 == 0 or step == most:
            weights = u @ signed
            primal = weights @ weights / 2 + np.sum(cost * np.maximum(1 - signed @ weights, 0) ** 2)
            gap = (primal + weights @ weights / 2 + np.sum(u * u / (4 * cost) - u)) / primal
            if gap <= settings.tol:
                return weights, signs * u, step
            if step == most:
                break
    raise NotConverged(
        f"the multiplicative update still had a duality gap of {gap:.2g} after {most:,} steps, so there is no model.",
        Remedy.NEWTON_OR_TOL,
    )


def _on_kernel(data: KernelData, signs: Floats, cost: Floats, settings: SolverSettings) -> BinarySolution:
    """With `sum(beta)` held fixed this is a `Dual`. A secant search finds the sum that equals its own multiplier."""
    dual = Dual(np.arange(len(signs)), signs, *_bounds(signs), 1 / (2 * cost), np.array([0, len(signs)]))
    point, total, slope = Iterate.at(np.zeros(len(signs))), 0.0, -1.0
    last: tuple[float, float] | None = None
    for attempt in range(_MOST_BIAS_STEPS):
        # The first solution only has to place the bias roughly.
        point = decompose(data, dual, point, replace(settings, tol=settings.tol / 2 if attempt else 0.1))
        excess = dual.multipliers(point.beta, point.residual)[0] - total
        if attempt and abs(excess) < settings.tol / 2:
            return BinarySolution(*dual.by_row(point.beta)[:2], total, point.steps, history=point.history)
        if last is not None and attempt > 1:
            slope = min(-1.0, (excess - last[1]) / (total - last[0]))
        last, move = (total, excess), -excess / slope
        total += move
        # Any variable of the right sign can take the move; the largest is already free.
        taker = int(np.argmax(np.sign(move) * (point.beta + signs)))
        point.beta[taker] += move
        point.residual -= move * kernel_matrix(data.kernel, data.rows[[taker]], data.rows)[0]
        point.residual[taker] -= move * dual.ridge[taker]
    raise not_converged(point.steps, Remedy.LOWER_C)
