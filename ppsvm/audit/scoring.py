"""Score a guess against the truth, and against a shuffled truth for what chance gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm.audit import attacks
from ppsvm.audit.findings import Score, Scores
from ppsvm_common.arrays import Flags, Floats

_SHUFFLES = 8
_FEWEST_HIDDEN = 10  # Fewer rows than this would match a guess by chance.


def cells_recovered(guess: Floats, truth: Floats) -> Score | None:
    """Score the fraction of the truth's variance that the guess explains, by column, whatever its sign and scale."""
    guess, spreads = _unit_columns(guess), truth.var(axis=0) * _varies(truth)
    if not spreads.any():
        return None
    return _scored(lambda rows: (guess * rows).sum(axis=0) ** 2 @ spreads / spreads.sum(), _unit_columns(truth))


def column_recovered(guess: Floats, truth: Floats) -> Score:
    """Score as `cells_recovered`, for the true column that one guessed column fits best."""
    guess = _unit_columns(guess)
    return _scored(lambda rows: ((guess.T @ rows) ** 2).max(), _unit_columns(truth))


def binary_columns_recovered(factor: Floats, truth: Floats) -> Score | None:
    """Score the fraction of two-valued columns found with no cell wrong. Public counts tell which value is 1."""
    high, low = truth == truth.max(axis=0), truth == truth.min(axis=0)
    columns = high[:, (high ^ low).all(axis=0)]
    if not columns.size:
        return None
    found = set(_spellings(attacks.binary_columns(factor)))
    return _scored(lambda rows: np.mean([column in found for column in _spellings(rows)]), columns)


def known_rows_recovered(factor: Floats, truth: Floats, known: int) -> Score | None:
    if len(truth) < known + _FEWEST_HIDDEN:
        return None
    return cells_recovered(attacks.from_known_rows(factor, truth[:known]), truth[known:])


def attack_gram(factor: Floats, truth: Floats) -> Scores:
    """Run the attacks that need only a factor of the Gram matrix, with its rows in the truth's order."""
    return {
        "known-10": known_rows_recovered(factor, truth, 10),
        "known-30": known_rows_recovered(factor, truth, 30),
        "binary-columns": binary_columns_recovered(factor, truth),
    }


def row_recovered(guess: Floats, table: Floats, row: int) -> Score:
    """Score the fraction of one row's squared distance from the mean that the guess removes. Other rows give chance."""
    spreads = ((table - table.mean(axis=0)) ** 2).sum(axis=1)
    removed = np.clip(1 - ((table - guess) ** 2).sum(axis=1) / np.maximum(spreads, 1e-9), 0, 1)
    return Score(float(removed[row]), float(np.delete(removed, row).mean()))


def members_recovered(evidence: list[Floats], members: int) -> Score:
    """Score true minus false positive rate, for the best evidence at its best threshold. Members come first."""
    orders = [np.argsort(-values) for values in evidence]
    # A threshold cannot part equal values.
    cuts = [np.append(np.diff(values[order]) != 0, True) for values, order in zip(evidence, orders, strict=True)]

    def advantage(is_member: Flags) -> float:
        gains = np.where(is_member, 1 / members, -1 / (len(is_member) - members))
        return float(max(np.cumsum(gains[order])[cut].max() for order, cut in zip(orders, cuts, strict=True)))

    return _scored(advantage, np.arange(len(evidence[0])) < members)


def bits_recovered(odds: Floats, prior: Floats, truth: Flags) -> Score:
    """Score the fraction of bits that are guessed rightly. Chance is the same for the prior's log odds alone."""
    return Score(float(np.mean((odds > 0) == truth)), float(np.mean((prior > 0) == truth)))


def holders_named(odds: Floats, prior: Floats, truth: Flags) -> Score:
    """Name as many rows as hold a value, and score the fraction that do. Chance is the same for the prior alone."""
    found, predicted = (float(truth[np.argsort(-each)[: truth.sum()]].mean()) for each in (odds, prior))
    return Score(found, predicted)


def _scored(measure: Callable[[NDArray[Any]], Any], truth: NDArray[Any]) -> Score:
    random = np.random.default_rng(0)
    chance = np.mean([measure(truth[random.permutation(len(truth))]) for _ in range(_SHUFFLES)])
    return Score(float(np.clip(measure(truth), 0, 1)), float(np.clip(chance, 0, 1)))


def _varies(columns: Floats) -> Flags:
    return np.asarray(np.ptp(columns, axis=0) > 0)


def _unit_columns(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0)
    unit: Floats = centred / np.where(_varies(columns), np.linalg.norm(centred, axis=0), np.inf)
    return unit


def _spellings(columns: Flags) -> list[bytes]:
    """Turn each column into bytes, the same for a column and its complement."""
    return [(column ^ column[0]).tobytes() for column in columns.T]
