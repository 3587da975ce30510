"""This site's own exact figures, in an exact job that describes the rows of a horizontal study.

The coordinator learns: its counts of missing cells and of the levels that the pooled summary names, and its mean and
deviation of each column in which it has `min_rows` cells.
This party learns: of which columns it is asked for those.
"""

import asyncio

import numpy as np

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.exact_sums import exact_sums, mean_and_deviation
from ppsvm_common.errors import Refused
from ppsvm_common.net.contexts import PartyContext
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.disclosures import Disclosure
from ppsvm_common.study.job import Training
from ppsvm_common.study.site_figures import named_levels, numeric_places
from ppsvm_common.sums.column_sums import NumberCells
from ppsvm_common.sums.queries import COUNT_BITS, LABEL, Tallies
from ppsvm_party.alignment import Alignment
from ppsvm_party.protocol.cells import own_numbers, own_tallies


async def send_site_figures(
    context: PartyContext, study: StudyConfig, task: Training, alignment: Alignment, summary: Summary
) -> None:
    if study.partition != "horizontal":
        return
    channel, places = context.channel, numeric_places(summary, LABEL if task.options.regresses else None)
    tallies = Tallies(rho=None, levels=named_levels(summary, LABEL))
    counts = await asyncio.to_thread(own_tallies, study, alignment, tallies)
    await channel.send(Disclosure.SITE_FIGURES, counts >> COUNT_BITS)
    asked = await channel.receive(Disclosure.SITE_FIGURES, (len(places),), np.uint8)
    tables = await asyncio.to_thread(own_numbers, alignment, study.label if LABEL in places else None)
    moments = await asyncio.to_thread(_moments, tables, places, asked > 0, task.min_rows)
    await channel.send(Disclosure.SITE_FIGURES, moments)


def _moments(tables: list[NumberCells], places: list[int], asked: Flags, min_rows: int) -> Floats:
    moments = np.zeros((len(places), 2))
    for at in np.flatnonzero(asked).tolist():
        cells = np.concatenate(
            [table.columns[places[at]][table.rows] for table in tables if places[at] in table.columns]
        )
        if (filled := int((~np.isnan(cells)).sum())) < min_rows:
            raise Refused(f"refused to give a mean of fewer than min_rows = {min_rows} cells.", public=True)
        moments[at] = mean_and_deviation(filled, *exact_sums(cells))
    return moments
