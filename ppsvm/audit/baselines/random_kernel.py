"""Mangasarian's baseline: parties publish only their linear kernel against a random matrix."""

from collections.abc import Sequence

import numpy as np

from ppsvm.audit.baselines.members import PartyBlock, Views, refine, shape_of
from ppsvm_common.arrays import Floats


def random_kernel(blocks: Sequence[PartyBlock], views: Views, seed: int | None = None) -> Floats:
    """Return A B' for a random B, whose columns a linear SVM then takes as its features.

    Source: Mangasarian, Wild and Fung 2007 (vertical); Mangasarian and Wild 2007 (horizontal), 2008 (checkerboard).
    B has a tenth as many rows as the table. The holders of a group of columns all know their part of B. Where there
    are several, B has fewer rows than that group has columns, so that none can solve exactly for another's cells.
    Every party learns: each block's A_ik B_k'.
    """
    random, grid, rows = np.random.default_rng(seed), refine(blocks), shape_of(blocks)[0]
    limits = [len(group[0].features) - 1 for group in grid if len({block.party for block in group}) > 1]
    width = max(1, min([rows // 10, *limits]))
    kernel = np.zeros((rows, width))
    for group in grid:
        matrix = random.normal(size=(width, len(group[0].features))) / np.sqrt(width)
        for block in group:
            views.send(block.party, "random matrix", matrix, block)
            kernel[block.rows] += views.publish("random kernel", block.values @ matrix.T, block)
    return kernel
