"""Figures without noise: the pooled summary's and, in a horizontal study, each site's own."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.data.encoding import Summary
from ppsvm_common.net.contexts import CoordinatorContext, together
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.study.site_figures import named_levels, numeric_places
from ppsvm_common.sums.queries import LABEL
from ppsvm_common.svm.folds import shown_sites
from ppsvm_common.tables.table import LARGEST_NUMBER
from ppsvm_coordinator.description.records import CellFigures, Measured, Noisy

_Number = TypeVar("_Number", bound=np.generic)


def by_column(tallies: NDArray[_Number], levels: Mapping[int, Sequence[str]]) -> dict[int, NDArray[_Number]]:
    """Cut the last axis into each column's counts of its levels, and then of its missing cells."""
    ends = np.cumsum([len(listed) + 1 for listed in levels.values()])
    return dict(zip(levels, np.split(tallies, ends[:-1], axis=-1), strict=True))


def pooled_exactly(summary: Summary, missing: Mapping[int, float]) -> Measured:
    """`missing` counts the empty cells of the text columns, where that is known."""
    rows, cells = Noisy(value=summary.rows), {}
    for at, column in enumerate(summary.encoding.columns):
        if column.kind == "text":
            cells[at] = [CellFigures.of_levels(rows, column.counts, missing.get(at))]
        else:
            cells[at] = [CellFigures.of_numbers(rows, column.present, (column.mean, column.deviation))]
    if summary.classes:
        cells[LABEL] = [CellFigures.of_levels(rows, dict(zip(summary.classes, summary.class_counts, strict=True)), 0)]
    return Measured([rows], cells)


async def measure_exactly(
    context: CoordinatorContext, summary: Summary, sites: Mapping[str, int], task: Training
) -> Measured:
    if not sites:
        return pooled_exactly(summary, {})
    levels, places = named_levels(summary, LABEL), numeric_places(summary, LABEL if task.options.regresses else None)
    tag, channels, sizes = Disclosure.SITE_FIGURES, context.channels, np.array([*sites.values()])
    shape = (sum(len(listed) + 1 for listed in levels.values()),)
    counts = by_column(np.array(await together(channel.receive(tag, shape) for channel in channels), float), levels)
    filled = np.reshape([sizes if at == LABEL else sizes - counts[at][:, -1] for at in places], (-1, len(sites)))
    asked = _safe_to_ask(filled, task.min_rows)
    await together(channel.send(tag, own) for channel, own in zip(channels, asked.T.astype(np.uint8), strict=True))
    moments = np.array(await together(channel.receive(tag, (len(places), 2), np.float64) for channel in channels))
    for channel, own in zip(channels, moments, strict=True):
        if not ((abs(own) <= LARGEST_NUMBER).all() and (own[:, 1] >= 0).all()):
            raise channel.violation("a mean or a deviation that no cells could have")

    rows, cells, *_ = pooled_exactly(summary, {at: each[:, -1].sum() for at, each in counts.items()})
    if LABEL in places:  # The pooled summary has no figures of such a label.
        means, deviations = moments[:, -1].T
        mean = np.average(means, weights=sizes)
        deviation = np.average(deviations**2 + (means - mean) ** 2, weights=sizes) ** 0.5
        cells[LABEL] = [CellFigures.of_numbers(rows[0], summary.rows, (mean, deviation) if asked[-1].all() else None)]
    for site, size in enumerate(sites.values()):
        rows.append(Noisy(value=size))
        for place, at in enumerate(places):
            given = moments[site, place].tolist() if asked[place, site] else None
            cells[at].append(CellFigures.of_numbers(rows[-1], filled[place, site], given))
        for at in levels.keys() - set(places):
            *named, missing = counts[at][site].tolist()
            cells[at].append(CellFigures.of_levels(rows[-1], dict(zip(levels[at], named, strict=True)), missing))
    return Measured(rows, cells, sites=list(sites))


def _safe_to_ask(filled: Floats, min_rows: int) -> Flags:
    """For each column and site. The pooled mean less those that are given must rest on `min_rows` cells too."""
    asked = np.zeros(filled.shape, np.bool_)
    for own, cells in zip(asked, filled.tolist(), strict=True):
        own[shown_sites(cells, min_rows)] = True
    return asked
