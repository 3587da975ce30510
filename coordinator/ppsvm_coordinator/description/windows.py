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

_NARROWEST, _WIDEST = 3.5, 20  # In deviations, unless cells are seen further out.
# A window is as wide as leaves this much noise in a site's variance: with no sign of a long tail, and with one.
_SHORT_TAIL_NOISE, _LONG_TAIL_NOISE = 0.03, 0.3
_BINARY_REACH = 1.5
# Tails are sought with a ladder of windows. Of a normal column's sums, the lowest loses under this much for each row.
_RUNGS, _LOWEST, _FACTOR, _NORMAL_LOSS = 6, 2.0, 3, 0.003
_HINT, _CLEAR, _MARGIN = 1.3, 2.8, 1.5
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
        """Widen all as far as is cheap, and each until a wider window would change no sum clearly."""
        rungs = np.concatenate([self.reaches / _NARROWEST * _LOWEST * _FACTOR**rung for rung in range(_RUNGS)])
        tiled = np.tile(self.centres, _RUNGS), rungs, np.tile(self.offsets, _RUNGS), self.fewest * _RUNGS
        query = type(self)(self.places * _RUNGS, *tiled, self.exceeded).query(rho)
        totals = (await sums.total(query)).reshape(_RUNGS, -1, 2)
        # A cell within one window adds nothing to its difference from the next.
        lost = abs(totals[1:] - totals[:-1] / [_FACTOR, _FACTOR**2]).max(axis=2)
        lost[0] -= _NORMAL_LOSS * sums.rows
        lost /= sums.noise.total(query)
        steps = (lost > _CLEAR).cumprod(axis=0).sum(axis=0)
        cheap = np.sqrt(np.where(lost[0] > _HINT, _LONG_TAIL_NOISE, _SHORT_TAIL_NOISE) / noise_per_row)
        widths = np.maximum(np.clip(cheap, _NARROWEST, _WIDEST), _MARGIN * _LOWEST * _FACTOR**steps)
        reaches = self.reaches * np.where([at in binary for at in self.places], 1, widths / _NARROWEST)
        return replace(self, reaches=reaches, exceeded=steps == _RUNGS - 1)

    def cores(self, widened: "Windows") -> Self | None:
        """Narrow windows for the columns that were widened much, if any were."""
        if not (wide := np.flatnonzero(widened.reaches > 1.5 * self.reaches)).size:
            return None
        places, reaches = [self.places[at] for at in wide], self.reaches[wide] / _NARROWEST * _LOWEST
        return type(self)(places, self.centres[wide], reaches, self.offsets[:, wide], len(wide), self.exceeded[wide])

    def records(self) -> dict[int, Window]:
        return {
            at: Window(low=centre - reach, high=centre + reach, exceeded=exceeded)
            for at, centre, reach, exceeded in zip(
                self.places, self.centres.tolist(), self.reaches.tolist(), self.exceeded.tolist(), strict=True
            )
        }
