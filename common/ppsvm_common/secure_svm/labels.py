"""The secret labels of one problem, or of several folds side by side."""

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import LocalData
from ppsvm_common.mpc import Fixed, join
from ppsvm_common.secure_svm.inputs import SecureJob


class SharedLabels:
    """`classes` is 1 where a row has a classifier's class, else 0. Two classes need one column, for the last.

    `left_out` has those columns once for each fold: a row's y where the fold leaves it out, else 0.
    """

    def __init__(self, classes: Fixed, left_out: Fixed | None = None) -> None:
        self.classes, self.left_out = classes, left_out
        self.positive = classes if left_out is None else join([classes] * (left_out.shape[1] // classes.shape[1]), 1)
        self.signs = 2 * self.positive - 1

    def of_own_class(self, by_class: Floats, bits: int) -> Fixed:
        """Give each row the public value of its class, with so many fraction bits. No message."""
        classes = self.classes if self.classes.shape[1] > 1 else join([1 - self.classes, self.classes], 1)
        return (classes * to_ring(by_class, bits)).sum(axis=1).ldexp(-bits)


async def share_labels(job: SecureJob) -> SharedLabels:
    count, own = len(job.summary.classes), job.own
    classes = np.arange(count) if count > 2 else np.array([1])
    shape, bits = (job.summary.rows, len(classes)), None
    if isinstance(own, LocalData):
        bits = np.zeros(shape, np.uint64)
        bits[own.label_rows] = own.targets[:, None] == classes
    return SharedLabels(await Fixed(job.engine, job.engine.input(bits, shape)).mask())
