"""Run the published baselines, and attack what one party saw."""

import numpy as np

from ppsvm.audit import attacks, membership, scoring
from ppsvm.audit.baselines.grams import PROTOCOLS, factor_of, method_5_2, sum_local_grams
from ppsvm.audit.baselines.members import PartyBlock, Views, cells_in, deal, refine
from ppsvm.audit.baselines.random_kernel import random_kernel
from ppsvm.audit.findings import Score, Scores, best
from ppsvm.audit.sample import Sample
from ppsvm.simulation.split import Split
from ppsvm_common.arrays import Floats
from ppsvm_common.data.blocks import Region

# Method 5.1 sends 256 copies of a block to each later party. This many cells in all take 300 MB.
_LISTED_CELLS = 150_000
_MOST_ROWS, _FEWEST_ROWS = 1000, 48


def affordable_rows(sample: Sample, how: Split) -> int:
    rows, features = sample.rows.shape
    copies = 1 if how.partition == "arbitrary" else max(1, (how.parties - 1) / 2)
    return min(rows, _MOST_ROWS, max(_FEWEST_ROWS, int(_LISTED_CELLS / (features * copies))))


def attack_hu(sample: Sample, how: Split) -> Scores:
    """Attack Hu's protocol for this split. The vertical one has no cross blocks or lists, so those are horizontal."""
    table = sample.rows[: affordable_rows(sample, how)]
    blocks, views = deal(table, sample.encoding, how), Views()
    factor = factor_of(PROTOCOLS[how.partition](blocks, views))
    if how.partition == "vertical":
        blocks, views = deal(table, sample.encoding, how.model_copy(update={"partition": "horizontal"})), Views()
        method_5_2(blocks, views)
    candidates = np.vstack([table, sample.outsider_rows])
    evidence = membership.from_gram(factor, candidates, table.mean(axis=0))
    return scoring.attack_gram(factor, table) | {
        "cross-block": _cross_blocks(blocks, views),
        "decoy-lists": _decoy_lists(views, how.parties, table),
        "local-gram": _one_column_party(table),
        "membership": scoring.members_recovered(evidence, len(table)),
    }


def attack_random_kernel(sample: Sample, how: Split) -> Scores:
    """A party knows its part of the random matrix, and solves the others' published kernels for their cells."""
    table = sample.rows[: affordable_rows(sample, how)]
    views = Views()
    kernel = random_kernel(deal(table, sample.encoding, how), views)
    solved = (
        scoring.cells_recovered(attacks.from_products(own.array, other.array.T), cells_in(table, other.about[0]))
        for own in views.seen_by(1, "random matrix")
        for other in views.seen_by(1, "random kernel")
        if np.array_equal(own.about[0].features, other.about[0].features)
        and not np.array_equal(own.about[0].rows, other.about[0].rows)
    )
    return scoring.attack_gram(kernel, table) | {"cross-block": best(solved)}


def _cross_blocks(blocks: list[PartyBlock], views: Views) -> Score | None:
    """Each party solves the published products of its own blocks with others', and the worst case is kept."""
    grid = {(block.rows[0], block.features[0]): block for group in refine(blocks) for block in group}
    scores = []
    for message in views.seen_by(0, "cross block"):
        own, other = (grid[place.rows[0], place.features[0]] for place in message.about)
        if own.party != other.party:
            scores.append(scoring.cells_recovered(attacks.from_products(own.values, message.array), other.values))
    return best(scores)


def _decoy_lists(views: Views, parties: int, table: Floats) -> Score | None:
    return best(
        scoring.cells_recovered(attacks.from_decoy_lists(message.array), cells_in(table, message.about[0]))
        for party in range(parties)
        for message in views.seen_by(party, "lists")[:1]
    )


def _one_column_party(table: Floats) -> Score:
    """Attack chapter 4 where one party holds just the column that varies most."""
    rows, column = np.arange(len(table)), table.var(axis=0).argmax(keepdims=True)
    rest, views = np.delete(np.arange(table.shape[1]), column), Views()
    sum_local_grams([PartyBlock.of(table, Region(rows, column), 0), PartyBlock.of(table, Region(rows, rest), 1)], views)
    guess = attacks.leading_column(factor_of(views.seen_by(1, "local Gram")[0].array))
    return scoring.column_recovered(guess, table[:, column])
