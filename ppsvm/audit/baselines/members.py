"""What each party of a published baseline holds, and what it comes to see."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ppsvm.simulation.split import Split, cut
from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import Block, Region
from ppsvm_common.data.encoding import Encoding


@dataclass(frozen=True)
class PartyBlock(Block):
    party: int

    @classmethod
    def of(cls, table: Floats, region: Region, party: int) -> "PartyBlock":
        return cls(region.rows, region.features, cells_in(table, region), party)


def cells_in(table: Floats, region: Region) -> Floats:
    return table[np.ix_(region.rows, region.features)]


@dataclass(frozen=True)
class Message:
    tag: str
    array: Floats
    about: tuple[Region, ...]  # Where the blocks behind it lie, which is public.


@dataclass
class Views:
    """The numbers that each party receives. Curve points, and ciphertexts that it cannot open, are not kept."""

    published: list[Message] = field(default_factory=list)
    private: dict[int, list[Message]] = field(default_factory=dict)

    def publish(self, tag: str, array: Floats, *about: Region) -> Floats:
        self.published.append(Message(tag, array, _places(about)))
        return array

    def send(self, party: int, tag: str, array: Floats, *about: Region) -> None:
        self.private.setdefault(party, []).append(Message(tag, array, _places(about)))

    def seen_by(self, party: int, tag: str) -> list[Message]:
        return [message for message in (*self.published, *self.private.get(party, [])) if message.tag == tag]


def _places(blocks: Sequence[Region]) -> tuple[Region, ...]:
    """Keep where the blocks lie, and drop their cells."""
    return tuple(Region(block.rows, block.features) for block in blocks)


def deal(table: Floats, encoding: Encoding, how: Split) -> list[PartyBlock]:
    """Cut an encoded table into blocks, as `ppsvm split` would deal its rows and columns."""
    place = {column.name: at for at, column in enumerate(encoding.columns)}
    label = ""  # No column has this name.
    blocks = []
    for piece in cut(len(table), list(place), [label], how):
        features = encoding.features_of([place[name] for name in piece.columns if name != label])
        blocks.append(PartyBlock.of(table, Region(np.sort(piece.rows), features), piece.party))
    return blocks


def shape_of(blocks: Sequence[PartyBlock]) -> tuple[int, int]:
    """Return the shape of the table that the blocks make up."""
    rows = 1 + max(int(block.rows.max(initial=-1)) for block in blocks)
    return rows, 1 + max(int(block.features.max(initial=-1)) for block in blocks)


def refine(blocks: Sequence[PartyBlock]) -> list[list[PartyBlock]]:
    """Cut any pattern of ownership into a grid with one owner per block. List the blocks by group of columns."""
    rows, features = shape_of(blocks)
    in_rows = np.column_stack([np.isin(np.arange(rows), block.rows) for block in blocks])
    in_features = np.column_stack([np.isin(np.arange(features), block.features) for block in blocks])
    band_of, group_of = (np.unique(held, axis=0, return_inverse=True)[1].ravel() for held in (in_rows, in_features))
    grid: list[list[PartyBlock]] = [[] for _ in range(group_of.max() + 1)]
    for block in blocks:
        for group in np.unique(group_of[block.features]):
            for band in np.unique(band_of[block.rows]):
                down, across = band_of[block.rows] == band, group_of[block.features] == group
                cells = block.values[np.ix_(down, across)]
                grid[group].append(PartyBlock(block.rows[down], block.features[across], cells, block.party))
    return grid
