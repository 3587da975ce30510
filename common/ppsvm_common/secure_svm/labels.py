"""What the solvers work out from the secret labels. None of it takes a message."""

from ppsvm_common.arrays import Ring
from ppsvm_common.mpc import Engine, Masked, concatenate


def signs_of(engine: Engine, positive: Masked) -> Masked:
    """y: 1 where a row has a classifier's class, else -1."""
    return positive * 2 - engine.integers(1)


def of_own_class(engine: Engine, positive: Masked, by_class: Ring) -> Masked:
    """For each row, the public value of its class. With two classes, `positive` has only the last one's column."""
    classes = positive if positive.shape[1] > 1 else concatenate([engine.integers(1) - positive, positive], 1)
    return (classes * by_class).apply(lambda array: array.sum(axis=1, keepdims=True))


def for_each_fold(positive: Masked, left_out: Masked | None) -> Masked:
    return positive if left_out is None else concatenate([positive] * (left_out.shape[1] // positive.shape[1]), 1)
