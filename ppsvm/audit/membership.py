"""Membership inference. The attacker has the labelled training rows (members) mixed with some outsiders.

Each function returns pieces of evidence: for every candidate, a number that tends to be higher for a member.
"""

import numpy as np
from scipy.spatial import KDTree

from ppsvm.audit.equations import Equations, signs_of
from ppsvm.audit.inference import odds_of_bits
from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.study.model_file import Model


def from_gram(factor: Floats, candidates: Floats, means: Floats) -> list[Floats]:
    """A member's length, and its product with the public mean row, can both be looked up in the Gram matrix."""

    def invariants(rows: Floats, mean: Floats) -> Floats:
        return np.column_stack([(rows**2).sum(axis=1), rows @ mean])

    return [-KDTree(invariants(factor, factor.mean(axis=0))).query(invariants(candidates, means))[0]]


def from_scores(model: Model, scores: Floats, classes: Indices) -> list[Floats]:
    """Members tend to be classified better, and the hinge puts its free support vectors at a margin of exactly 1."""
    signs = signs_of(model, classes)
    margins = np.where(signs == 0, np.inf, signs * scores)
    return [margins.min(axis=1), -abs(margins - 1).min(axis=1)]


def from_equations(equations: Equations, candidates: Floats, classes: Indices, members: int) -> list[Floats]:
    """Only the members' terms are in the totals: solve for who they are."""
    prior = np.full(len(candidates), np.log(members / (len(candidates) - members)))
    return [odds_of_bits(equations.totals, None, equations.terms(candidates, classes), prior)]
