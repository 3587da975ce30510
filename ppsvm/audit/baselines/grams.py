"""The Gram matrix of a partitioned table, by Hu's chapters 4, 5 and 6. Every party learns it, and all its blocks."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import numpy as np

from ppsvm.audit.baselines.members import PartyBlock, Views, refine, shape_of
from ppsvm.audit.baselines.product import method_5_1
from ppsvm_common.arrays import Floats

# Eigenvalues under this fraction of the largest are the rounding that method 5.1 leaves.
_FLOOR = 1e-10


def sum_local_grams(blocks: Sequence[PartyBlock], views: Views) -> Floats:
    """Chapter 4, for a vertical partition: each party publishes A_j A_j', and the Gram matrix is their sum."""
    gram = np.zeros((shape_of(blocks)[0],) * 2)
    for block in blocks:
        gram[np.ix_(block.rows, block.rows)] += views.publish("local Gram", block.values @ block.values.T, block)
    return gram


def method_5_2(blocks: Sequence[PartyBlock], views: Views) -> Floats:
    """Chapter 5, for a horizontal partition: local Grams on the diagonal, and method 5.1 for each pair of blocks."""
    gram = sum_local_grams(blocks, views)
    for first, second in combinations(blocks, 2):
        same_party = first.party == second.party
        cross = first.values @ second.values.T if same_party else np.add(*method_5_1(first, second, views))
        gram[np.ix_(first.rows, second.rows)] = views.publish("cross block", cross, first, second)
        gram[np.ix_(second.rows, first.rows)] = cross.T
    return gram


def block_grid(blocks: Sequence[PartyBlock], views: Views) -> Floats:
    """Chapter 6, for any partition: block (i, j) is the sum of A_ik A_jk' over the grid's groups of columns k."""
    return reduce(np.add, (method_5_2(group, views) for group in refine(blocks)))


PROTOCOLS = {"vertical": sum_local_grams, "horizontal": method_5_2, "arbitrary": block_grid}


def factor_of(gram: Floats) -> Floats:
    """Return Z with Z Z' = gram, which the solvers take in place of the table. Its longest column comes first."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values >= values[-1] * _FLOOR)[::-1]
    rows: Floats = vectors[:, kept] * np.sqrt(values[kept])
    return rows
