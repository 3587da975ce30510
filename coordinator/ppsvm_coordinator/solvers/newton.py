"""Finite Newton on the columns (Mangasarian 2002; Keerthi and DeCoste 2005), whose time is linear in the rows.

It minimises a convex, piecewise quadratic function of the weights, given by its gradient

    penalty * weights + linear_term - features' beta,    beta = clip(rho * (target - features @ weights), low, high).

With open bounds that is the squared hinge. With closed ones it is a hinge whose corner has been rounded.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices, compiled

_GATHERED_CELLS = 1 << 17  # Rows that join or leave the Hessian are copied out about a megabyte at a time.
_RIDGE = 1e-13  # Added to a system, as a fraction of its diagonal, against rounding.
_SMALL_STEP = 1 << 22  # Multiply-adds. Below this, the calls to numpy and BLAS would cost more than a step itself.


class Loss(NamedTuple):
    target: Floats
    rho: Floats
    low: Floats
    high: Floats


class Minimum(NamedTuple):
    weights: Floats
    beta: Floats
    steps: int
    reached: bool


def minimise(
    features: Floats,
    loss: Loss,
    penalty: Floats,
    linear_term: Floats,
    weights: Floats,
    most_steps: int,
    tick: Callable[[], None],
) -> Minimum:
    """Each step solves the quadratic of the rows inside their bounds, and searches exactly along the way there."""
    weights, beta = weights.copy(), np.zeros(len(features))
    if features.size * features.shape[1] < _SMALL_STEP:
        tick()
        steps, reached = _descend_compiled(features, loss, penalty, linear_term, weights, beta, most_steps, None)
    else:
        steps, reached = _descend(features, loss, penalty, linear_term, weights, beta, most_steps, tick)
    return Minimum(weights, beta, steps, bool(reached))


def _descend(
    features: Floats,
    loss: Loss,
    penalty: Floats,
    linear_term: Floats,
    weights: Floats,
    beta: Floats,
    most_steps: int,
    tick: Callable[[], None] | None,
) -> tuple[int, bool]:
    """A large problem runs this as Python, with BLAS. A small one runs it compiled, with the loops that stand in.

    Many classes make hundreds of small problems, on which BLAS is two to three times as slow.
    """
    count, width = features.shape
    residual, along, joined = loss.target.copy(), np.empty(count), np.empty(count)
    changed, piece = np.empty(count, np.int64), np.full(count, 2, np.int8)
    combined, hessian = np.zeros(width), np.zeros((width, width))
    _multiply(features, weights, along)
    length, first_slope = 1.0, 0.0
    for step in range(most_steps):
        if tick is not None:
            tick()
        changes, crossed = _advance(loss, features, along, length, residual, beta, piece, combined, changed, joined)
        if step and not crossed and abs(length - 1) < 1e-3:
            return step, True
        changes = _restart_if_cheaper(hessian, piece, loss.rho, changed, joined, changes)
        _add_gram(hessian, features, changed[:changes], joined[:changes])
        downhill = combined - linear_term - penalty * weights
        direction = _solve_positive(hessian, penalty, downhill)
        slope = -(downhill * direction).sum()
        first_slope = first_slope if step else slope
        if not slope < 1e-24 * first_slope:
            return step, np.isfinite(slope)
        _multiply(features, direction, along)
        length = _search(loss, residual, beta, along, slope, (direction * direction * penalty).sum())
        weights += length * direction
    return most_steps, False


_descend_compiled = compiled(error_model="numpy")(_descend)


def _multiply(features: Floats, vector: Floats, product: Floats) -> None:
    np.matmul(features, vector, out=product)


def _add_gram(gram: Floats, features: Floats, rows: Indices, factors: Floats) -> None:
    """Add each `factor * row' row`."""
    batch = max(1024, _GATHERED_CELLS // features.shape[1])
    for sign in (1, -1):
        taken = sign * factors > 0
        chosen, roots = rows[taken], np.sqrt(sign * factors[taken])
        for start in range(0, len(chosen), batch):
            scaled = features.take(chosen[start : start + batch], axis=0)
            scaled *= roots[start : start + batch, None]
            gram += sign * (scaled.T @ scaled)


def _solve_positive(matrix: Floats, diagonal: Floats, vector: Floats) -> Floats:
    """Solve with `matrix + diag(diagonal)`, positive definite but for rounding, whatever its columns' scales."""
    matrix = matrix + np.diag(diagonal)
    scale = 1 / np.sqrt(np.abs(matrix.diagonal()))
    balanced = matrix * scale * scale[:, None] + _RIDGE * np.eye(len(vector))
    return scale * np.linalg.solve(balanced, scale * vector)


def _stands_in_for(function: Any) -> Callable[[Any], Any]:
    """In compiled code, a call to `function` runs the decorated loop."""

    def register(loop: Any) -> None:
        options = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
        overload(function, jit_options=options, strict=False)(lambda *types: loop)

    return register


@_stands_in_for(_multiply)
def _multiply_by_loop(features: Floats, vector: Floats, product: Floats) -> None:
    for row in range(len(product)):
        total = 0.0
        for column in range(len(vector)):
            total += features[row, column] * vector[column]
        product[row] = total


@_stands_in_for(_add_gram)
def _add_gram_by_loop(gram: Floats, features: Floats, rows: Indices, factors: Floats) -> None:
    width = len(gram)
    columns = np.empty((2, width, 128))  # Some rows, transposed: with their factors, and without.
    for start in range(0, len(rows), 128):
        count = min(128, len(rows) - start)
        for k in range(count):
            for i in range(width):
                columns[1, i, k] = cell = features[rows[start + k], i]
                columns[0, i, k] = cell * factors[start + k]
        for i in range(width):
            for j in range(i + 1):
                total = 0.0
                for k in range(count):
                    total += columns[0, i, k] * columns[1, j, k]
                gram[j, i] = gram[i, j] = gram[i, j] + total


@_stands_in_for(_solve_positive)
def _solve_by_loop(matrix: Floats, diagonal: Floats, vector: Floats) -> Floats:
    """Solve by Cholesky's method, to which the columns' scales make no difference."""
    lower, solution = matrix.copy(), vector.copy()
    for i in range(len(vector)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest / lower[j, j]
                solution[i] -= lower[i, j] * solution[j]
            else:
                lower[i, i] = np.sqrt(max(rest, 0.0) + diagonal[i] + _RIDGE * abs(matrix[i, i]))
        solution[i] /= lower[i, i]
    for i in range(len(vector) - 1, -1, -1):
        solution[i] /= lower[i, i]
        for k in range(i):
            solution[k] -= lower[i, k] * solution[i]
    return solution


@compiled()
def _restart_if_cheaper(
    hessian: Floats, piece: NDArray[np.int8], rho: Floats, changed: Indices, joined: Floats, changes: int
) -> int:
    """After many changes, empty the Hessian and list every row inside its bounds instead. Return the list's length."""
    inside = 0
    for t in range(len(piece)):
        inside += piece[t] == 0
    if 2 * changes <= inside:
        return changes
    hessian.fill(0.0)
    inside = 0
    for t in range(len(piece)):
        if piece[t] == 0:
            changed[inside], joined[inside] = t, rho[t]
            inside += 1
    return inside


@compiled(error_model="numpy")
def _search(loss: Loss, residual: Floats, beta: Floats, along: Floats, slope: float, curvature: float) -> float:
    """Find the step length at which the piecewise linear, rising slope is zero, by Newton's method in a bracket."""
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(100):
        change, loss_curvature = _slope_change(loss, residual, beta, along, length)
        now = slope + length * curvature + change
        if abs(now) <= -1e-3 * slope:
            break
        short, long = (length, long) if now < 0 else (short, length)
        guess = length - now / (curvature + loss_curvature)
        length = guess if short < guess < long else (short + long) / 2 if short else long / 8
    return length


@compiled(fastmath={"contract", "reassoc"})
def _slope_change(loss: Loss, residual: Floats, beta: Floats, along: Floats, length: float) -> tuple[float, float]:
    """Return how much the loss's slope has changed after a step of `length`, and its curvature there."""
    change = curvature = 0.0
    rho, low, high = loss.rho, loss.low, loss.high
    for t in range(len(residual)):
        wanted = rho[t] * (residual[t] - length * along[t])
        allowed = min(max(wanted, low[t]), high[t])
        change += (beta[t] - allowed) * along[t]
        curvature += rho[t] * along[t] * along[t] * (allowed == wanted)
    return change, curvature


@compiled(fastmath={"contract"})
def _advance(
    loss: Loss,
    features: Floats,
    along: Floats,
    length: float,
    residual: Floats,
    beta: Floats,
    piece: NDArray[np.int8],
    combined: Floats,
    changed: Indices,
    joined: Floats,
) -> tuple[int, int]:
    """Take the step, keeping `combined = features' beta`.

    A row's `piece` is -1 at the low bound, 1 at the high one, 0 between, and 2 before the first look.
    Returns how many rows entered or left the inside of their bounds, which `changed` lists with their signed
    rho in `joined`, and how many changed piece at all.
    """
    changes = crossed = 0
    rho, low, high = loss.rho, loss.low, loss.high
    for t in range(len(residual)):
        residual[t] -= length * along[t]
        wanted = rho[t] * residual[t]
        now = int(wanted > high[t]) - int(wanted < low[t])
        if now != piece[t]:
            crossed += 1
            if now == 0 or piece[t] == 0:
                changed[changes], joined[changes] = t, rho[t] if now == 0 else -rho[t]
                changes += 1
            piece[t] = now
        allowed = min(max(wanted, low[t]), high[t])
        if allowed != beta[t]:
            move, beta[t] = allowed - beta[t], allowed
            for column in range(len(combined)):
                combined[column] += move * features[t, column]
    return changes, crossed
