"""A horizontal party's sums, a tile of rows at a time. Tiles are encoded and mapped only when a sum needs them.

BLAS rounds a row by its place in a matrix. So a row outside the cohort leaves a gap in its tile, and moves no other.
"""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.data.blocks import LocalData, row_tiles
from ppsvm_common.sums.mapped_rows import MappedRows, Tile
from ppsvm_common.sums.queries import Features, RowSum

KEPT_BYTES = 400_000_000  # Of mapped rows. Further tiles are mapped anew for each sum.
ROW_BYTES = 13  # What a mapped row takes beside two bytes for each feature.
TILE_CELLS, TILE_ROWS = 1 << 22, 1 << 14
SCORED_CELLS = 1 << 20


class WholeRows(NamedTuple):
    """One table's rows, in the order of their positions."""

    span: range  # The positions that the table was given. A cohort leaves gaps among them.
    positions: Indices
    fold_keys: Indices
    targets: Floats
    cells: Callable[[slice], Floats]  # Encodes some of the rows.

    @classmethod
    def of(cls, local: LocalData, rows: int) -> list["WholeRows"]:
        """From cells that are already encoded."""
        keys, tables = local.label_rows if local.groups is None else local.groups, []
        for block in local.blocks:
            places = np.searchsorted(local.label_rows, block.rows)
            tables.append(cls(range(rows), block.rows, keys[places], local.targets[places], block.values.__getitem__))
        return tables


class Part(NamedTuple):
    """Some rows of one tile."""

    tile: Hashable
    source: Callable[[], Tile]
    runs: list[slice]  # Each is short enough to be scored at once.


class Tiles(Protocol):
    """Where tiles are mapped, kept and summed."""

    def totals(self, query: RowSum, parts: Iterable[Part]) -> Iterable[Indices]: ...


class TilesInMemory:
    def __init__(self, query: Features, classes: int) -> None:
        self._map = functools.partial(MappedRows.of, query, classes)
        self._kept, self._room = dict[Hashable, MappedRows](), KEPT_BYTES

    def totals(self, query: RowSum, parts: Iterable[Part]) -> Iterator[Indices]:
        for part in parts:
            if (mapped := self._kept.get(part.tile)) is None:
                mapped = self._map(part.source())
                self._room -= mapped.features.digits.nbytes + ROW_BYTES * len(mapped.bins)
                if self._room >= 0:
                    self._kept[part.tile] = mapped
            for rows in part.runs:
                yield mapped.total(query, rows)


TileMaker = Callable[[Features, int], Tiles]  # From the map and the number of classes.


class LocalRows:
    def __init__(
        self, tables: Sequence[WholeRows], classes: int, query: Features, tiles: TileMaker = TilesInMemory
    ) -> None:
        self.sizes = query.projection.shape[1], classes or 2
        self._tables, self._batch, self._tiles = tables, query.batch, tiles(query, classes)
        self._step = min(TILE_ROWS, TILE_CELLS // max(*query.projection.shape, query.landmarks.shape[1]) + 1)

    def total(self, query: RowSum) -> Ring:
        return sum(self._tiles.totals(query, self._parts(query)), np.zeros(query.shape, np.int64)).view(np.uint64)

    def _parts(self, query: RowSum) -> Iterator[Part]:
        for number, table in enumerate(self._tables):
            mapped = self._batch.of(table.span)
            batch = query.batch.of(range(len(mapped)))
            for start in range(batch.start - batch.start % self._step, batch.stop, self._step):
                tile = mapped[start : start + self._step]
                held = slice(*np.searchsorted(table.positions, [tile.start, tile.stop]))
                wanted = range(max(batch.start - start, 0), min(batch.stop - start, len(tile)))
                runs = [wanted[some] for some in row_tiles(len(wanted), query.row_width, SCORED_CELLS)]
                if held.start < held.stop:
                    source = functools.partial(_tile, table, tile, held)
                    yield Part((number, start), source, [slice(run.start, run.stop) for run in runs])


def _tile(table: WholeRows, positions: range, held: slice) -> Tile:
    def with_gaps(values: NDArray[Any]) -> NDArray[Any]:
        if len(values) == len(positions):
            return values
        placed = np.zeros((len(positions), *values.shape[1:]), values.dtype)
        placed[table.positions[held] - positions.start] = values
        return placed

    present = np.ones(held.stop - held.start, bool)
    return Tile(*map(with_gaps, (table.cells(held), table.targets[held], table.fold_keys[held], present)))
