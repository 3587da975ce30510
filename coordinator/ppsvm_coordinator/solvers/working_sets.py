"""One round of the outer level: choose a working set of variables, and optimise it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices, compiled
from ppsvm_coordinator.solvers.block import solve_block
from ppsvm_coordinator.solvers.dual import Dual
from ppsvm_coordinator.solvers.kernel_rows import KernelData, KernelRows

SMALL = 2048  # This many variables are solved as one block, and in float64 if they are the whole problem.
BLOCK = 512  # Variables in a block of a larger problem. Its kernel matrix stays in the processor's cache.
REDUCTION = 0.1  # A block is left once its gap is this fraction of the whole problem's.
_CACHED_WORK = 160  # Multiply-adds. Cheaper kernel values are computed faster than they are stored and fetched.


class Move(NamedTuple):
    variables: Indices
    block: Dual  # The problem in those variables.
    beta: Floats  # Their new values.
    steps: int = 1
    residual: Floats | None = None  # Every new residual, if the block was the whole problem in float64.
    cached: Flags | None = None  # The variables whose kernel rows are worth caching.


@dataclass
class View:
    """The active variables, which are those that have not been shrunk."""

    dual: Dual
    beta: Floats
    residual: Floats
    extremes: Floats
    data: KernelData
    kernel: KernelRows
    tol: float
    recent: Indices  # The violators that the last round chose.
    turn: int = 0  # A counter for the rules that go in turn.

    def strongest(self, count: int, group: int) -> tuple[Indices, Indices]:
        """Find up to `count` violators from each end of a group's residuals."""
        (first, last), (top, bottom) = self.dual.edges[group : group + 2], self.extremes[group]
        ends = np.empty((2, count), np.int64)
        rising = _strongest(self.residual, self.beta, self.dual.high, 1.0, bottom, first, last, ends[0])
        falling = _strongest(self.residual, self.beta, self.dual.low, -1.0, -top, first, last, ends[1])
        return ends[0, :rising], ends[1, :falling]

    def optimise(self, chosen: Indices, goal: float, aim: float) -> Move:
        """Run SMO until the chosen variables' gap is `goal`, or `aim` if they are the whole problem in float64."""
        block, beta, residual = self.dual.only(chosen), self.beta[chosen], self.residual[chosen]
        points, cores = self.kernel.points, self.kernel.cores
        whole = len(chosen) == len(self.beta) and points is self.data.double
        steps = solve_block(self.data, points, block, beta, residual, 0.99 * (aim if whole else goal), cores)
        return Move(chosen, block, beta, steps, residual if whole else None)


class Rule(NamedTuple):
    step: Callable[[View, float, float], Move]  # Its numbers are the present gap, and the gap at which to stop.
    shrink_every: int = 1  # Rounds.
    fast_starts: bool = True  # Whether the linear path, or a sample's solution, may give the start.


def union(*parts: Indices | list[int]) -> Indices:
    variables = np.sort(np.concatenate(parts).astype(np.int64, copy=False))
    return np.concatenate([variables[:1], variables[1:][variables[1:] > variables[:-1]]])


def two_level(view: View, gap: float, aim: float) -> Move:
    """Optimise half a block of the strongest violators with the previous half, which keeps blocks from zigzagging."""
    if len(view.beta) <= SMALL:
        chosen = np.arange(len(view.beta))
    else:
        groups, previous = range(len(view.extremes)), view.recent
        view.recent = np.concatenate([end for g in groups for end in view.strongest(BLOCK // 4 // len(groups), g)])
        chosen = union(previous, view.recent)
    move = view.optimise(chosen, max(aim, REDUCTION * gap), aim)
    if view.kernel.points.work <= _CACHED_WORK:
        return move
    # A variable at a bound seldom moves again.
    return move._replace(cached=(move.block.low < move.beta) & (move.beta < move.block.high))


@compiled()
def _strongest(
    residual: Floats, beta: Floats, bound: Floats, sign: float, floor: float, first: int, last: int, found: Indices
) -> int:
    """Find the largest `sign * residual` above `floor` among variables not at `bound`, with a heap."""
    size = len(found)
    heap = np.empty(size)
    for node in range(size):
        heap[node], found[node] = floor, -1
    for t in range(np.uint64(first), np.uint64(last)):
        value = sign * residual[t]
        if (value > floor) & (beta[t] != bound[t]):
            node, child = 0, 1
            while child < size:
                child += child + 1 < size and heap[child + 1] < heap[child]
                if heap[child] >= value:
                    break
                heap[node], found[node] = heap[child], found[child]
                node, child = child, 2 * child + 1
            heap[node], found[node] = value, t
            floor = heap[0]
    count = 0
    for node in range(size):
        if found[node] >= 0:
            found[count] = found[node]
            count += 1
    return count
