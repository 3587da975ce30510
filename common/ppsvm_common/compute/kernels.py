"""Kernel values, a cache-sized tile at a time, for training and for scoring.

Each row becomes a *point*: its scaled columns and then an offset, such that every kernel is a function of
`x . y + offset(x) + offset(y)`. One side of a tile is read from *panels*: points transposed in groups of one `Lanes`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices, compiled
from ppsvm_common.compute.simd import LANE_BYTES, add_to, broadcast, exp2, load, multiply_add, ones_like, store
from ppsvm_common.compute.threads import CORES, in_parts
from ppsvm_common.options import Kernel

Reals = NDArray[np.floating[Any]]  # float32 or float64

CENTRES_AT_ONCE = 6  # One load of a panel serves this many centres.
_POWER, _EXPONENTIAL, _TANH = range(3)
_STRIP_BYTES = 3072 * LANE_BYTES  # The panels of one tile stay in the second-level cache,
_TILE_PANELS, _TILE_CENTRES = 1024 // LANE_BYTES, 4 * CENTRES_AT_ONCE  # and its values in the first.
_SCORED_CELLS = 1 << 19  # Cells of a table that each core holds as panels while scoring.
_SPARSE = 1 / 3  # Zeros are skipped if no point has more than this fraction of nonzero cells.
_FUNCTION_WORK = 16  # What a kernel value costs beside its product, in multiply-adds.
_CACHE_LINE = 64


class KernelFunction(NamedTuple):
    """The function that turns a product of points into a kernel value."""

    kind: int
    degree: int

    @classmethod
    def of(cls, kernel: Kernel) -> "KernelFunction":
        kind = {"rbf": _EXPONENTIAL, "sigmoid": _TANH}.get(kernel.name, _POWER)
        return cls(kind, kernel.degree if kernel.name == "poly" else 1)


class Points(NamedTuple):
    cells: Reals
    nonzero: NDArray[np.uint32]  # Each point's columns that are not zero, padded. It has no columns if they are many.

    @classmethod
    def dense(cls, cells: Reals) -> "Points":
        return cls(cells, np.empty((len(cells), 0), np.uint32))

    @classmethod
    def of(cls, cells: Reals) -> "Points":
        """List the nonzero cells if they are few, as they are where text has become 0/1 columns."""
        most = int(_SPARSE * (cells.shape[1] - 1))
        nonzero = np.empty((len(cells), most), np.uint32)
        return cls(cells, np.ascontiguousarray(nonzero[:, : _list_nonzero(cells, nonzero)]))

    @property
    def work(self) -> int:
        """The multiply-adds in one kernel value."""
        return (self.nonzero.shape[1] or int(self.cells.shape[1])) + _FUNCTION_WORK


def origin_of(rows: Floats) -> Floats:
    """Choose the origin for RBF distances: the mean, so that large values do not cancel, but 0 for 0/1 columns."""
    some = rows[:: 1 + len(rows) // 512]
    return np.where(((some == 0) | (some == 1)).all(axis=0), 0.0, some.mean(axis=0))


def to_cells(kernel: Kernel, rows: Floats, origin: Floats, cores: int = CORES) -> Floats:
    cells, rows = np.empty((len(rows), rows.shape[1] + 1)), np.ascontiguousarray(rows, np.float64)
    if kernel.name == "rbf":
        scale, per_square, offset = math.sqrt(2 * kernel.gamma / math.log(2)), -0.5, 0.0
    elif kernel.name == "linear":
        origin, scale, per_square, offset = np.zeros_like(origin), 1.0, 0.0, 0.0
    else:
        unit = 2 / math.log(2) if kernel.name == "sigmoid" else 1.0
        origin, scale, per_square = np.zeros_like(origin), math.sqrt(unit * kernel.gamma), 0.0
        offset = unit * kernel.coef0 / 2

    def convert(first: int, last: int) -> None:
        _scale(rows[first:last], origin, scale, per_square, offset, cells[first:last])

    in_parts(convert, len(rows), cells.size, cores)
    return cells


def to_panels(cells: Reals, chosen: Indices, cores: int = 1) -> Reals:
    lanes = LANE_BYTES // cells.itemsize
    panels = aligned((-(-len(chosen) // lanes), cells.shape[1], lanes), cells.dtype)

    def transpose(first: int, last: int) -> None:
        _transpose(cells, chosen[first * lanes :], panels[first:last])

    in_parts(transpose, len(panels), 4 * panels.size, cores)
    return panels


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Reals:
    """Allocate an array in which no register's load straddles two cache lines."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def kernel_matrix(kernel: Kernel, rows: Floats, centres: Floats, precision: type = np.float64) -> Floats:
    """Return every kernel value, as (rows, centres)."""
    origin, every = origin_of(centres), np.arange(len(rows))
    panels = to_panels(to_cells(kernel, centres, origin).astype(precision, copy=False), np.arange(len(centres)))
    values: Floats = np.empty((len(rows), len(panels) * panels.shape[2]), precision)
    points = Points.dense(to_cells(kernel, rows, origin).astype(precision, copy=False))
    fill(KernelFunction.of(kernel), panels, 0, len(panels), points, every, values, every, 0)
    return values[:, : len(centres)]


def expansion(kernel: Kernel, rows: Floats, centres: Floats, coefficients: Floats, sizes: Indices) -> Floats:
    """Return `K(rows, centres) @ coefficients` for each run of `sizes` centres, as (runs, outputs, rows)."""
    sums = np.zeros((len(sizes), coefficients.shape[1], len(rows)))
    if not len(centres):
        return sums
    origin, function = origin_of(centres), KernelFunction.of(kernel)
    points = Points.of(to_cells(kernel, centres, origin))
    runs = np.split(np.arange(len(centres)), np.cumsum(sizes)[:-1])
    factors = [np.ascontiguousarray(coefficients[run].T, np.float64) for run in runs]
    batch = 192 * max(1, min(8, _SCORED_CELLS // 192 // points.cells.shape[1]))  # Whole strips.

    def score(first: int, last: int) -> None:
        for start in range(first, last, batch):
            count = min(batch, last - start)
            panels = to_panels(to_cells(kernel, rows[start : start + count], origin, 1), np.arange(count))
            for run, factor, total in zip(runs, factors, sums, strict=True):
                padded = np.zeros((len(factor), len(panels) * panels.shape[2]))
                expand(function, panels, 0, len(panels), points, run, factor, padded)
                total[:, start : start + count] = padded[:, :count]

    in_parts(score, len(rows), len(rows) * len(centres) * points.work)
    return sums


@compiled(fastmath={"reassoc"})
def _scale(rows: Floats, origin: Floats, scale: float, per_square: float, offset: float, cells: Floats) -> None:
    for row in range(len(rows)):
        square = 0.0
        for column in range(len(origin)):
            cells[row, column] = cell = (rows[row, column] - origin[column]) * scale
            square += cell * cell
        cells[row, len(origin)] = per_square * square if per_square else offset


@compiled()
def _list_nonzero(cells: Reals, nonzero: NDArray[np.uint32]) -> int:
    """Return the length of the longest list, or 0 if one does not fit. A column of zero pads the shorter ones."""
    longest, room = 0, nonzero.shape[1]
    for row in range(len(cells)):
        count = padding = 0
        for column in range(cells.shape[1] - 1):
            if cells[row, column] == 0:
                padding = column
            elif count == room:
                return 0
            else:
                nonzero[row, count] = column
                count += 1
        longest = max(longest, count)
        for place in range(count, room):
            nonzero[row, place] = padding
    return longest


@compiled()
def _transpose(cells: Reals, chosen: Indices, panels: Reals) -> None:
    width, lanes = panels.shape[1], panels.shape[2]
    for panel in range(len(panels)):
        for start in range(0, width, 64):  # So that the part being written stays in the first-level cache.
            for lane in range(lanes):
                row = np.uint64(chosen[min(panel * lanes + lane, len(chosen) - 1)])
                for column in range(np.uint64(start), np.uint64(min(start + 64, width))):
                    panels[panel, column, lane] = cells[row, column]


@compiled(forceinline=True)
def _evaluate(function: KernelFunction, product: Any) -> Any:
    if function.kind == _EXPONENTIAL:
        return exp2(product)
    one = ones_like(product)
    if function.kind == _TANH:
        growth = exp2(product)
        return (growth - one) / (growth + one)
    power = one
    for _ in range(function.degree):
        power = power * product
    return power


@compiled()
def fill(
    function: KernelFunction,
    panels: Reals,
    first: int,
    last: int,
    points: Points,
    centres: Indices,
    values: Reals,
    slots: Indices,
    column: int,
) -> None:
    """Write the kernel of `points[centres[c]]` and `panels[first:last]` to `values[slots[c], column:]`."""
    (cells, nonzero), final = points, len(centres) - 1
    width, lanes, stride = panels.shape[1], panels.shape[2], values.shape[1]

    def start_of(centre: int) -> Any:
        """A short last group repeats its final centre."""
        return centres[min(centre, final)] * width

    def offsets(panel: int, at: int) -> Any:
        return load(panels, (panel * width + width - 1) * lanes) + broadcast(cells, at + width - 1)

    def write(centre: int, panel: int, lane_values: Any) -> None:
        store(values, slots[min(centre, final)] * stride + column + (panel - first) * lanes, lane_values)

    for panel in range(first, last):
        if nonzero.shape[1]:
            for centre in range(len(centres)):
                point, at = np.uint64(centres[centre]), start_of(centre)
                total = offsets(panel, at)
                for place in range(nonzero.shape[1]):
                    kept = np.int64(nonzero[point, place])
                    total = multiply_add(
                        load(panels, (panel * width + kept) * lanes), broadcast(cells, at + kept), total
                    )
                write(centre, panel, _evaluate(function, total))
            continue
        for centre in range(0, len(centres), CENTRES_AT_ONCE):
            at_a, at_b, at_c = start_of(centre), start_of(centre + 1), start_of(centre + 2)
            at_d, at_e, at_f = start_of(centre + 3), start_of(centre + 4), start_of(centre + 5)
            a, b, c = offsets(panel, at_a), offsets(panel, at_b), offsets(panel, at_c)
            d, e, f = offsets(panel, at_d), offsets(panel, at_e), offsets(panel, at_f)
            for k in range(width - 1):
                common = load(panels, (panel * width + k) * lanes)
                a = multiply_add(common, broadcast(cells, at_a + k), a)
                b = multiply_add(common, broadcast(cells, at_b + k), b)
                c = multiply_add(common, broadcast(cells, at_c + k), c)
                d = multiply_add(common, broadcast(cells, at_d + k), d)
                e = multiply_add(common, broadcast(cells, at_e + k), e)
                f = multiply_add(common, broadcast(cells, at_f + k), f)
            # The kernel function needs registers of its own, so the sums wait in a tuple, which is kept in memory.
            sums = (a, b, c, d, e, f)
            for ahead in range(min(CENTRES_AT_ONCE, len(centres) - centre)):
                write(centre + ahead, panel, _evaluate(function, sums[ahead]))


@compiled(forceinline=True)
def _add_some(values: Reals, slots: Indices, column: int, factors: Reals, first: int, last: int, total: Floats) -> None:
    """Sums in the values' own precision are kept short, and then added in float64."""
    stride = values.shape[1]
    for place in range(0, len(total), LANE_BYTES // values.itemsize):
        running = load(values, slots[first] * stride + column + place) * broadcast(factors, first)
        for row in range(first + 1, last):
            running = multiply_add(load(values, slots[row] * stride + column + place), broadcast(factors, row), running)
        add_to(total, place, running)


@compiled()
def add_rows(values: Reals, slots: Indices, column: int, factors: Reals, total: Floats) -> None:
    """`total += factors @ values[slots, column:]`."""
    for start in range(0, len(slots), _TILE_CENTRES):
        _add_some(values, slots, column, factors, start, min(start + _TILE_CENTRES, len(slots)), total)


@compiled()
def expand(
    function: KernelFunction,
    panels: Reals,
    first: int,
    last: int,
    points: Points,
    centres: Indices,
    factors: Reals,
    totals: Floats,
) -> None:
    """`totals += factors @ K(points[centres], panels)`, over the columns of `panels[first:last]`."""
    lanes = panels.shape[2]
    left: Any = np.int64(0)  # For a literal 0, numba would compile `fill` once more.
    strip = max(1, min(_TILE_PANELS, _STRIP_BYTES // (panels.shape[1] * LANE_BYTES)))
    memory = np.empty(_TILE_CENTRES * strip * lanes + _CACHE_LINE, panels.dtype)
    skipped = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    tile = memory[skipped : skipped + _TILE_CENTRES * strip * lanes].reshape(_TILE_CENTRES, strip * lanes)
    slots, used = np.empty(_TILE_CENTRES, np.int64), np.empty(_TILE_CENTRES, np.int64)
    weights = np.empty(_TILE_CENTRES, panels.dtype)
    for slot in range(_TILE_CENTRES):
        slots[slot] = slot
    for start in range(first, last, strip):
        stop = min(start + strip, last)
        for centre in range(0, len(centres), _TILE_CENTRES):
            group = centres[centre : centre + _TILE_CENTRES]
            fill(function, panels, start, stop, points, group, tile, slots, left)
            for output in range(len(totals)):
                # With many classes, a centre counts in few of the outputs.
                count = 0
                for slot in range(len(group)):
                    used[count], weights[count] = slot, factors[output, centre + slot]
                    count += weights[count] != 0
                if count:
                    _add_some(tile, used, left, weights, 0, count, totals[output, start * lanes : stop * lanes])
