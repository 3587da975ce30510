"""What the decomposition sees of the data: weighted sums of kernel rows, with a bounded cache."""

import functools
from collections.abc import Callable

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.compute import kernels
from ppsvm_common.compute.kernels import KernelFunction, Points, Reals, add_rows, aligned, expand, fill, to_panels
from ppsvm_common.compute.threads import in_parts
from ppsvm_common.errors import NotConverged
from ppsvm_common.options import Kernel
from ppsvm_common.svm.solver_memory import CACHE_BYTES
from ppsvm_coordinator.solvers.remedies import Remedy

_WORK_BETWEEN_TICKS = 1e10  # Multiply-adds: a fraction of a second.


class KernelData:
    """A table's rows as points of one kernel, for every problem that is solved on them."""

    def __init__(self, kernel: Kernel, rows: Floats) -> None:
        self.kernel, self.rows, self.function = kernel, rows, KernelFunction.of(kernel)
        with np.errstate(over="ignore", invalid="ignore"):
            self.double = Points.of(kernels.to_cells(kernel, rows, kernels.origin_of(rows)))
            columns, offset = self.double.cells[:, :-1], self.double.cells[:, -1]
            squares = -2 * offset if kernel.name == "rbf" else np.einsum("ij,ij->i", columns, columns)
            size = squares + 2 * np.abs(offset)
            # Rounding moves K(i, j) by at most a few units in the last place of magnitude[i] * magnitude[j].
            if kernel.name in ("linear", "poly"):
                self.diagonal = (squares + 2 * offset) ** self.function.degree
                self.magnitude = np.sqrt(max(1, self.function.degree) * size**self.function.degree)
            else:
                sigmoid = kernel.name == "sigmoid"
                self.diagonal = np.tanh((squares + 2 * offset) * np.log(2) / 2) if sigmoid else np.ones(len(rows))
                self.magnitude = np.sqrt(1 + size)
        if not self.magnitude.max() < 1e17:
            raise NotConverged("the kernel's values are too large for the solver.", Remedy.SHRINK_KERNEL)

    @functools.cached_property
    def fastest(self) -> Points:
        """The points in float32 if that is precise enough for most of the descent, or else in float64."""
        if self.kernel.name == "linear" or self.magnitude.max() >= 1e4:
            return self.double
        return self.double._replace(cells=self.double.cells.astype(np.float32))


class KernelRows:
    """The kernel between any row of the table and the given `rows`, in the precision of `points`."""

    def __init__(self, data: KernelData, points: Points, rows: Indices, cores: int, tick: Callable[[], None]) -> None:
        self._data, self.points, self.cores, self._tick = data, points, cores, tick
        self._count, self._place = len(rows), None
        if not (rows[1:] > rows[:-1]).all():
            rows, self._place = np.unique(rows, return_inverse=True)
        self._panels = to_panels(points.cells, rows, cores)
        self._padded = len(self._panels) * self._panels.shape[2]
        self._work_per_centre = self._padded * points.work
        self._cache: _Cache | None = None

    def times(self, centres: Indices, factors: Floats, keep: Flags | None = None) -> Floats:
        """Return `K(rows, centres) @ factors`. The kernel rows of the centres marked `keep` are cached."""
        totals, points = np.zeros((1, self._padded)), self.points
        if self._data.kernel.name == "linear":
            points = Points.dense((factors @ points.cells[centres])[None])
            centres, factors = np.zeros(1, np.int64), np.ones(1)
        elif keep is not None:
            rest = self._add_cached(centres, factors, keep, totals[0])
            centres, factors = centres[rest], factors[rest]
        batch = max(16, int(_WORK_BETWEEN_TICKS // self._work_per_centre))
        for start in range(0, len(centres), batch):
            if start:
                self._tick()
            self._expand(points, centres[start : start + batch], factors[start : start + batch], totals)
        return totals[0, : self._count] if self._place is None else totals[0, self._place]

    def is_cached(self, centres: Indices) -> Flags:
        return np.zeros(len(centres), np.bool_) if self._cache is None else self._cache.slot_of[centres] >= 0

    def _expand(self, points: Points, centres: Indices, factors: Floats, totals: Floats) -> None:
        panels, narrow = self._panels, factors.astype(self._panels.dtype)[None]
        in_parts(
            lambda first, last: expand(self._data.function, panels, first, last, points, centres, narrow, totals),
            len(panels),
            len(centres) * self._work_per_centre,
            self.cores,
        )

    def _add_cached(self, centres: Indices, factors: Floats, keep: Flags, total: Floats) -> Flags:
        """Add the terms that the cache holds or takes in, and return which are left."""
        if self._cache is None:
            self._cache = _Cache(self._padded, self.points.cells)
        cache, panels, lanes = self._cache, self._panels, self._panels.shape[2]
        fresh = cache.admit(centres, keep)
        fresh_slots, slots = cache.slot_of[fresh], cache.slot_of[centres]
        held = slots >= 0
        slots, narrow = slots[held], factors[held].astype(panels.dtype)

        def add(first: int, last: int) -> None:
            for start in range(first, last, cache.strip):
                stop, column = min(start + cache.strip, last), start * lanes
                fill(self._data.function, panels, start, stop, self.points, fresh, cache.values, fresh_slots, column)
                add_rows(cache.values, slots, column, narrow, total[column : stop * lanes])

        in_parts(add, len(panels), len(fresh) * self._work_per_centre + 8 * len(slots) * self._padded, self.cores)
        return ~held


class _Cache:
    """A cache of whole kernel rows, which evicts the least recently used."""

    def __init__(self, length: int, cells: Reals) -> None:
        capacity = min(length, CACHE_BYTES // (length * cells.itemsize))
        self.values = aligned((capacity, length), cells.dtype)
        self.strip = max(4, 2048 // cells.shape[1])  # Panels filled at a time.
        self.slot_of = np.full(len(cells), -1)
        self._row_of = np.full(capacity, -1)
        self._last_used = np.zeros(capacity, np.int64)
        self._clock = 0

    def admit(self, centres: Indices, keep: Flags) -> Indices:
        """Note a use of these rows, and return those that were given a slot, which the caller must fill."""
        self._clock += 1
        slots = self.slot_of[centres]
        hits = slots[slots >= 0]
        self._last_used[hits] = self._clock
        fresh = centres[keep & (slots < 0)][: len(self.values) - len(hits)]
        if len(fresh):
            taken = np.argsort(self._last_used, kind="stable")[: len(fresh)]
            evicted = self._row_of[taken]
            self.slot_of[evicted[evicted >= 0]] = -1
            self.slot_of[fresh], self._row_of[taken], self._last_used[taken] = taken, fresh, self._clock
        return fresh
