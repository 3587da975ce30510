"""The inner level: SMO with second-order pair selection (Fan, Chen and Lin 2005) on one block of variables.

Each step selects `i`, the variable with the largest residual among those that may rise, and then `j`, the variable
that may fall with which the objective drops most. It moves `beta[i]` up and `beta[j]` down by the same amount.

The selection loops have no branch, so that they vectorise. A variable that may not move has -inf added to its value,
and an argmax is the maximum of integer keys.
"""

from typing import Any, NamedTuple

import numpy as np

from ppsvm_common.arrays import Floats, Indices, compiled
from ppsvm_common.compute.kernels import CENTRES_AT_ONCE, KernelFunction, Points, Reals, aligned, fill, to_panels
from ppsvm_common.compute.threads import in_parts
from ppsvm_coordinator.solvers.dual import Dual
from ppsvm_coordinator.solvers.kernel_rows import KernelData

_INDEX = 2**12 - 1  # The bits of a key that hold a position, so a block has at most 4,096 variables.
_NO_KEY = -(2**31)
_STEPS_PER_VARIABLE = 16
_COSTLY, _MOSTLY_USED = 100, 512  # Multiply-adds in a kernel value; variables in a block.
_NEARLY_ALL = 1 - 1e-13  # A move that ends within rounding of a bound ends on it.
TAU = 1e-12  # LIBSVM's least curvature, for rows that coincide or a kernel that is not convex.


class _Hessian(NamedTuple):
    """The block's `Q = K + diag(ridge)`. Row `t` is `values[slot_of[t]]`, or not yet computed if that slot is -1."""

    function: KernelFunction
    points: Points
    panels: Reals
    values: Reals
    slot_of: Indices
    diagonal: Reals


def solve_block(
    data: KernelData, points: Points, block: Dual, beta: Floats, residual: Floats, gap: float, cores: int
) -> int:
    """Move `beta`, and `residual` with it, until the block's gap is under `gap`. Return the number of steps."""
    panels, slot_of = to_panels(points.cells, block.row), np.full(len(beta), -1)
    values = aligned((len(beta), len(panels) * panels.shape[2]), panels.dtype)
    # Kernel rows are computed as they are needed, unless they are costly and most of them will be.
    if points.work > _COSTLY and len(beta) <= _MOSTLY_USED:
        slot_of, lanes = np.arange(len(beta)), panels.shape[2]

        def fill_part(first: int, last: int) -> None:
            fill(data.function, panels, first, last, points, block.row, values, slot_of, first * lanes)

        in_parts(fill_part, len(panels), values.size * points.work, cores)
        values[slot_of, slot_of] += block.ridge
    diagonal = (data.diagonal[block.row] + block.ridge).astype(values.dtype)
    # Only differences from a group's top residual matter, and float32 keeps more of their digits near zero.
    tops = block.extremes(beta, residual)[:, 0]
    origin = np.where(tops > -np.inf, tops, 0.0).repeat(block.edges[1:] - block.edges[:-1])
    centred = (residual - origin).astype(values.dtype)
    steps = _smo(_Hessian(data.function, points, panels, values, slot_of, diagonal), block, beta, centred, gap)
    residual[:] = centred + origin
    return steps


@compiled(fastmath={"contract"}, error_model="numpy")
def _smo(hessian: _Hessian, block: Dual, beta: Floats, residual: Reals, gap: float) -> int:
    """Take one step in each group in turn, until no group has a pair that violates by `gap`."""
    q, slot_of, real = hessian.values, hessian.slot_of, residual.dtype.type
    size, groups = len(beta), len(block.edges) - 1
    rise_bar, fall_bar, top = np.empty_like(residual), np.empty_like(residual), np.zeros(groups, residual.dtype)
    for t in range(size):
        rise_bar[t], fall_bar[t] = _bars(beta[t], block.low[t], block.high[t])
    steps = settled = filled = group = 0
    while steps < _STEPS_PER_VARIABLE * size and settled < groups:
        group, settled = group + 1 if group + 1 < groups else 0, settled + 1
        members = range(np.uint64(block.edges[group]), np.uint64(block.edges[group + 1]))
        i = _select_i(members, residual, rise_bar, top[group])
        if i < 0:
            continue
        top[group] = residual[i]
        if slot_of[i] < 0:
            filled = _compute_rows(hessian, block, i, filled)
        j, violation = _select_j(members, residual, fall_bar, i, q, np.uint64(slot_of[i]), hessian.diagonal)
        if j < 0 or violation < gap:
            continue
        if slot_of[j] < 0:
            filled = _compute_rows(hessian, block, j, filled)

        row_i, row_j = np.uint64(slot_of[i]), np.uint64(slot_of[j])
        curvature = np.float64(q[row_i, i] - q[row_i, j]) + np.float64(q[row_j, j] - q[row_j, i])
        room_i, room_j = block.high[i] - beta[i], beta[j] - block.low[j]
        move = min((residual[i] - residual[j]) / max(curvature, TAU), room_i, room_j)
        beta[i] = block.high[i] if move >= room_i * _NEARLY_ALL else beta[i] + move
        beta[j] = block.low[j] if move >= room_j * _NEARLY_ALL else beta[j] - move
        for t in i, j:
            rise_bar[t], fall_bar[t] = _bars(beta[t], block.low[t], block.high[t])
        for t in range(np.uint64(size)):
            residual[t] -= real(move) * (q[row_i, t] - q[row_j, t])
        steps, settled = steps + 1, 0
    return steps


@compiled(inline="always")
def _bars(beta: float, low: float, high: float) -> tuple[float, float]:
    """Return 0 if the variable may rise, or else -inf; and the same for falling."""
    return 0.0 if beta < high else -np.inf, 0.0 if beta > low else -np.inf


@compiled(inline="always")
def _select_i(members: range, residual: Reals, rise_bar: Reals, last_top: Any) -> Any:
    """Return -1 if no variable may rise. Keys are coarse, so they hold the differences from `last_top`."""
    best = np.int32(_NO_KEY)
    for t in members:
        bits = np.float32(residual[t] - last_top + rise_bar[t]).view(np.int32)
        # A negative float's bits sort backwards, so all but its sign are flipped.
        best = max(best, _key(bits ^ ((bits >> 31) & 0x7FFFFFFF), t))
    return -1 if best == _NO_KEY or rise_bar[best & _INDEX] < 0 else best & _INDEX


@compiled(inline="always")
def _select_j(members: range, residual: Reals, fall_bar: Reals, i: Any, q: Reals, row_i: Any, diagonal: Reals) -> Any:
    """Return the `j` with the largest `b^2 / a` for a positive `b`, or else -1; and the largest violation `b`."""
    top, q_ii = residual[i], diagonal[i]
    best = largest = np.int32(0)
    for t in members:
        b = np.float32(top - residual[t] + fall_bar[t])
        a = np.float32(q_ii + diagonal[t] - q[row_i, t] - q[row_i, t])
        best = max(best, _key(np.float32(b * abs(b) / max(a, np.float32(TAU))).view(np.int32), t))
        largest = max(largest, b.view(np.int32))
    return best & _INDEX if best > _INDEX else -1, np.int32(largest).view(np.float32)


@compiled(inline="always")
def _key(bits: Any, index: Any) -> Any:
    """Put `index` in the low bits of a float32. A positive float's bits, read as an integer, sort as it does."""
    return np.int32((bits & ~_INDEX) | np.int32(index))


@compiled()
def _compute_rows(hessian: _Hessian, block: Dual, first: int, filled: int) -> int:
    """Compute row `first`, and the next few missing rows, which cost little more. Return how many slots are filled."""
    function, points, panels, values, slot_of, _ = hessian
    members, centres, slots = np.empty((3, CENTRES_AT_ONCE), np.int64)
    zero: Any = np.int64(0)  # For a literal 0, numba would compile `fill` once more.
    count = 0
    for ahead in range(len(slot_of)):
        t = (first + ahead) % len(slot_of)
        if slot_of[t] < 0:
            slot_of[t] = filled + count
            members[count], centres[count], slots[count] = t, block.row[t], slot_of[t]
            count += 1
            if count == CENTRES_AT_ONCE:
                break
    fill(function, panels, zero, len(panels), points, centres[:count], values, slots, zero)
    for t in members[:count]:
        values[slot_of[t], t] += block.ridge[t]
    return filled + count
