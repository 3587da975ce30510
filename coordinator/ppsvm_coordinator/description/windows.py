"""How far out a description follows each column's cells. A wider window has less bias, and more noise."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.data.encoding import NumberColumn
from ppsvm_common.sums.queries import Moments
from ppsvm_coordinator.description.records import Window
from ppsvm_coordinator.private.sums import Sums

_NARROWEST, _WIDEST = 3.3, 8  # In deviations, unless cells are seen further out.
_VARIANCE_NOISE = 0.02  # The first windows are as wide as leaves a site's variance this accurate.
_BINARY_REACH = 1.5
_RUNGS, _FACTOR, _CLEAR, _MARGIN = 5, 3, 2.8, 1.5
# Each cell at a window's end adds 2 to a row's squared length. An ordinary row keeps its weight with two of those.
_SLACK = 4


@dataclass(frozen=True)
class Windows:
    places: list[int]
    centres: Floats
    reaches: Floats
    offsets: Floats  # Of made-up rows from the centres.
    fewest: int  # Of these columns in one table, whose part of a row is shortened by itself.
    exceeded: Flags

    @classmethod
    def around(cls, columns: Mapping[int, NumberColumn], standard: Floats, fewest: int, binary: Set[int]) -> Self:
        """`standard` has made-up rows, in deviations."""
        centres, deviations = np.transpose([(each.mean, each.deviation or 1.0) for each in columns.values()])
        reaches = np.where([at in binary for at in columns], _BINARY_REACH, _NARROWEST * deviations)
        return cls(list(columns), centres, reaches, standard * deviations, fewest, np.zeros(len(columns), bool))

    def query(self, rho: float, *, by_site: bool = False) -> Moments:
        squares = np.minimum((self.offsets / self.reaches) ** 2, 1)
        ordinary = float(np.quantile((squares + squares**2).mean(axis=1), 0.99))
        return Moments(
            rho=rho,
            by_site=by_site,
            columns=self.places,
            centres=self.centres.tolist(),
            windows=self.reaches.tolist(),
            radius=math.sqrt(min(2, ordinary + _SLACK / self.fewest)),
        )

    async def widened(self, sums: Sums, rho: float, noise_per_row: float, binary: Set[int]) -> Self:
        """Widen all as far as is cheap, and then each until a wider window would change no sum clearly."""
        growing = np.array([at not in binary for at in self.places])
        cheap = np.clip(math.sqrt(_VARIANCE_NOISE / noise_per_row), _NARROWEST, _WIDEST) / _NARROWEST
        first = self.reaches * np.where(growing, cheap, 1)
        rungs = np.concatenate([first * _FACTOR**rung for rung in range(_RUNGS)])
        tiled = np.tile(self.centres, _RUNGS), rungs, np.tile(self.offsets, _RUNGS), self.fewest * _RUNGS
        query = type(self)(self.places * _RUNGS, *tiled, self.exceeded).query(rho)
        totals = (await sums.total(query)).reshape(_RUNGS, -1, 2)
        # A cell within one window adds nothing to its difference from the next.
        beyond = abs(totals[1:] - totals[:-1] / [_FACTOR, _FACTOR**2]).max(axis=2) > _CLEAR * sums.noise.total(query)
        steps = beyond.cumprod(axis=0).sum(axis=0) * growing
        reaches = first * np.where(steps, _MARGIN * _FACTOR**steps, 1)
        return replace(self, reaches=reaches, exceeded=steps == _RUNGS - 1)

    def records(self) -> dict[int, Window]:
        return {
            at: Window(low=centre - reach, high=centre + reach, exceeded=exceeded)
            for at, centre, reach, exceeded in zip(
                self.places, self.centres.tolist(), self.reaches.tolist(), self.exceeded.tolist(), strict=True
            )
        }
