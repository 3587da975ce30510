"""The inner level: SMO with second-order pair selection (Fan, Chen and Lin 2005) on one block of variables."""

from typing import Any

import numpy as np

from ppsvm_common.arrays import Floats, compiled
from ppsvm_common.compute.kernels import CENTRES_AT_ONCE, KernelFunction, Points, Reals, aligned, fill, to_panels
from ppsvm_common.compute.threads import in_parts
from ppsvm_coordinator.solvers.dual import Dual
from ppsvm_coordinator.solvers.kernel_rows import KernelData

_INDEX = 2**12 - 1  # The bits of a key that hold a position, so a block has at most 4,096 variables.
_STEPS_PER_VARIABLE = 16
_COSTLY, _MOSTLY_USED = 100, 512  # Multiply-adds in a kernel value; variables in a block.
_NO_KEY = -(2**31)
_NEARLY_ALL = 1 - 1e-13  # A move that ends within rounding of a bound ends on it.
_LEAST_CURVATURE = 1e-12  # LIBSVM's stand-in where rows coincide or the kernel is not convex.


def solve_block(
    space: KernelData, points: Points, block: Dual, beta: Floats, residual: Floats, gap: float, cores: int
) -> int:
    """Move `beta`, and `residual` with it, until the block's gap is under `gap`. Return the number of steps."""
    panels = to_panels(points.cells, block.row)
    values = aligned((len(beta), len(panels) * panels.shape[2]), panels.dtype)
    # Kernel rows are computed as they are needed, unless they are costly and most of them will be.
    ready = points.work > _COSTLY and len(beta) <= _MOSTLY_USED
    if ready:
        every, lanes = np.arange(len(beta)), panels.shape[2]

        def fill_part(first: int, last: int) -> None:
            fill(space.curve, panels, first, last, points, block.row, values, every, first * lanes)

        in_parts(fill_part, len(panels), values.size * points.work, cores)
        values[every, every] += block.ridge
    return _smo(space.curve, points, panels, values, ready, space.diagonal, block, beta, residual, gap)


@compiled(forceinline=True)
def _key(value: Any, index: Any) -> Any:
    """An integer that sorts like `value` and ends in `index`: its maximum, which vectorises, is an argmax."""
    bits = np.float32(value).view(np.int32)
    return np.int32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX) | np.int32(index))


@compiled(fastmath={"contract"}, error_model="numpy")
def _smo(
    curve: KernelFunction,
    points: Points,
    panels: Reals,
    values: Reals,
    ready: bool,
    diagonals: Floats,
    block: Dual,
    beta: Floats,
    residual: Floats,
    gap: float,
) -> int:
    size, groups = len(beta), len(block.edges) - 1
    zero: Any = np.int64(0)  # For a literal 0, numba would compile `fill` once more.
    # Everything that the selection scans has the kernel's precision. A bar is 0, or -inf where the move is barred.
    working = np.empty((5, size), values.dtype)
    centred, diagonal, rise_bar, fall_bar, scalars = working[0], working[1], working[2], working[3], working[4]
    fetched = np.empty((3, CENTRES_AT_ONCE), np.int64)
    members, centres, slots = fetched[0], fetched[1], fetched[2]
    slot_of, centre, last_top = np.empty(size, np.int64), np.empty(groups), np.empty(groups, values.dtype)
    for group in range(groups):
        first, last = block.edges[group], block.edges[group + 1]
        # Only differences from the top residual matter, and float32 and the keys keep more of them near zero.
        highest = -np.inf
        for t in range(first, last):
            if beta[t] < block.high[t] and residual[t] > highest:
                highest = residual[t]
        centre[group], last_top[group] = highest if highest > -np.inf else 0.0, 0.0
        for t in range(first, last):
            centred[t], diagonal[t] = residual[t] - centre[group], diagonals[block.row[t]] + block.ridge[t]
            rise_bar[t] = 0.0 if beta[t] < block.high[t] else -np.inf
            fall_bar[t] = 0.0 if beta[t] > block.low[t] else -np.inf
            slot_of[t] = t if ready else -1

    def kernel_row(t: Any, filled: int) -> int:
        """Compute a row at its first use, with the next few that are missing, since they cost little more."""
        count = 0
        for ahead in range(size):
            member = (t + ahead) % size
            if slot_of[member] < 0:
                members[count], centres[count], slots[count] = member, block.row[member], filled + count
                count += 1
                if count == CENTRES_AT_ONCE:
                    break
        fill(curve, panels, zero, len(panels), points, centres[:count], values, slots, zero)
        for k in range(count):
            slot_of[members[k]] = slots[k]
            values[slots[k], members[k]] += block.ridge[members[k]]
        return filled + count

    steps = settled = filled = group = zero
    while steps < _STEPS_PER_VARIABLE * size and settled < groups:
        group = group + 1 if group + 1 < groups else zero
        settled += 1
        span = range(np.uint64(block.edges[group]), np.uint64(block.edges[group + 1]))
        best, top = np.int32(_NO_KEY), last_top[group]
        for t in span:
            best = max(best, _key(centred[t] - top + rise_bar[t], t))
        i = best & _INDEX
        if best == _NO_KEY or rise_bar[i] < 0:
            continue
        if slot_of[i] < 0:
            filled = kernel_row(i, filled)
        top = last_top[group] = centred[i]
        row_i, own = np.uint64(slot_of[i]), diagonal[i]
        best = widest = np.int32(0)
        for t in span:
            rise = np.float32(top - centred[t] + fall_bar[t])
            bend = np.float32(own + diagonal[t] - values[row_i, t] - values[row_i, t])
            gain = np.float32(rise * abs(rise) / max(bend, np.float32(_LEAST_CURVATURE)))
            best = max(best, np.int32((gain.view(np.int32) & ~_INDEX) | np.int32(t)))
            widest = max(widest, rise.view(np.int32))
        if np.int32(widest).view(np.float32) < gap or best <= _INDEX:
            continue
        j = best & _INDEX
        if slot_of[j] < 0:
            filled = kernel_row(j, filled)
        row_j = np.uint64(slot_of[j])
        curvature = np.float64(values[row_i, i] - values[row_i, j]) + np.float64(values[row_j, j] - values[row_j, i])
        room_i, room_j = block.high[i] - beta[i], beta[j] - block.low[j]
        move = min((top - centred[j]) / max(curvature, _LEAST_CURVATURE), room_i, room_j)
        beta[i] = block.high[i] if move >= room_i * _NEARLY_ALL else beta[i] + move
        beta[j] = block.low[j] if move >= room_j * _NEARLY_ALL else beta[j] - move
        rise_bar[i], fall_bar[i] = 0.0 if beta[i] < block.high[i] else -np.inf, 0.0
        rise_bar[j], fall_bar[j] = 0.0, 0.0 if beta[j] > block.low[j] else -np.inf
        scalars[0] = move
        narrow_move = scalars[0]
        for t in range(np.uint64(size)):
            centred[t] -= narrow_move * (values[row_i, t] - values[row_j, t])
        steps, settled = steps + 1, zero

    for group in range(groups):
        for t in range(block.edges[group], block.edges[group + 1]):
            residual[t] = centred[t] + centre[group]
    return int(steps)
