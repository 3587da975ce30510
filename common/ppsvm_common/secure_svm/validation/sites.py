"""Totals by site. In a horizontal study a site's rows are one run of positions, so those need no further message."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.data.blocks import LocalData
from ppsvm_common.errors import BadInput
from ppsvm_common.mpc import Fixed
from ppsvm_common.secure_svm.inputs import SecureJob


@dataclass(frozen=True)
class SiteRuns:
    """Where the sites do not hold whole rows, all rows are one run."""

    ends: tuple[int, ...]

    @classmethod
    async def announce(cls, job: SecureJob) -> Self:
        """The coordinator gives each site's number of rows, or zeros, and each party checks that its run is its own."""
        role, own, rows = job.engine.role, job.own, job.summary.rows
        if not job.horizontal or role.parties < 2:
            return cls((rows,))
        sizes = np.zeros(role.parties)
        if not isinstance(own, LocalData):
            held = [layout.label_rows for layout in own]
            sizes += np.array_equal(np.concatenate(held), np.arange(rows)) * np.array(list(map(len, held)))
        sizes = await role.announce(sizes, "site-rows")
        if not sizes.any():
            return cls((rows,))
        if isinstance(own, LocalData):
            start, size = sizes[: role.index].sum(), len(own.label_rows)
            is_own = sizes[role.index] == size and np.array_equal(own.label_rows, start + np.arange(size))
            if not is_own or sizes.sum() != rows or sizes.min() < 0:
                raise BadInput("the coordinator announced numbers of rows that are not the sites'.", public=True)
        return cls(tuple(sizes.cumsum().astype(np.int64).tolist()))

    def __len__(self) -> int:
        return len(self.ends)

    def within(self, tile: slice) -> list[slice]:
        """Each site's rows among those of a tile. They may be none."""
        cuts = np.clip([0, *self.ends], tile.start, tile.stop) - tile.start
        return list(itertools.starmap(slice, itertools.pairwise(cuts.tolist())))

    def totals(self, by_row: Fixed, tile: slice) -> Fixed:
        """Sum a tile's rows, so that the first axis is of sites."""
        return by_row.apply(lambda array: np.stack([array[run].sum(axis=0) for run in self.within(tile)]))
