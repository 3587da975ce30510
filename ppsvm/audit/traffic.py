"""Run the reconstructions on a member's view of a real job, given as streams of numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from ppsvm.audit import attacks, scoring
from ppsvm.audit.baselines.grams import factor_of
from ppsvm.audit.baselines.product import LIST_LENGTH, SUMMANDS
from ppsvm.audit.findings import Score, Scores, best
from ppsvm.audit.matching import in_true_order
from ppsvm_common.arrays import Floats

_LONGEST_STREAMS = 2


def attack_view(view: Sequence[Floats], table: Floats, blocks: Sequence[Floats], parties: int) -> Scores:
    """Return each attack's best result over all readings of a view. `blocks` are the parties' parts of the table."""
    streams = sorted((stream for stream in view if stream.size), key=lambda stream: -stream.size)
    if not streams:  # The job was refused before any number travelled.
        return {}
    targets = [table, *(block for block in blocks if block.size)]
    readings = [
        (matched, truth)
        for truth in targets
        for stream in streams
        for reading in _readings(stream, truth)
        if (matched := in_true_order(reading, truth)) is not None
    ]
    # The longest streams are also attacked as they came, repeated if they are too short to fill the table.
    readings += [(np.resize(stream, table.shape), table) for stream in streams[:_LONGEST_STREAMS]]
    results = [
        scoring.attack_gram(reading, truth)
        | {
            "cross-block": scoring.known_rows_recovered(reading, truth, len(truth) // parties),
            "local-gram": scoring.column_recovered(attacks.leading_column(reading), truth),
        }
        for reading, truth in readings
    ]
    scores = {attack: best(result[attack] for result in results) for attack in results[0]}
    decoys = (_as_decoy_lists(stream, truth, table) for stream in streams[:_LONGEST_STREAMS] for truth in targets)
    return scores | {"decoy-lists": best(decoys)}


def _readings(stream: Floats, truth: Floats) -> Iterator[Floats]:
    """Read a matrix as it is, and a flat stream's start as cells (with or without a bias column) or a Gram matrix."""
    rows, features = truth.shape
    if stream.ndim == 2:
        if len(stream) == rows:
            yield stream
        return
    for width in features, features + 1:
        if len(stream) >= rows * width:
            yield stream[: rows * width].reshape(rows, width)
    if len(stream) >= rows * rows:
        square = stream[: rows * rows].reshape(rows, rows)
        if square[0].any() and np.allclose(square[0], square[:, 0]) and square.trace() > 0:
            yield factor_of(square)


def _as_decoy_lists(stream: Floats, truth: Floats, table: Floats) -> Score | None:
    count = min(SUMMANDS, max(1, stream.size // (LIST_LENGTH * truth.size)))
    guess = attacks.from_decoy_lists(np.resize(stream, (count, LIST_LENGTH, *truth.shape)))
    if (matched := in_true_order(guess, truth)) is not None:
        return scoring.cells_recovered(matched, truth)
    return scoring.cells_recovered(guess, truth) if truth is table else None
