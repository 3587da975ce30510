"""Which classes each of a classifier's outputs tells apart, and how the outputs choose a class."""

from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices

Voting = Literal["one-against-one", "one-against-rest"]


class OutputLayout(NamedTuple):
    classes: int  # 0 for regression and one-class, whose one output has no sides.
    voting: Voting = "one-against-one"

    @property
    def against_rest(self) -> bool:
        """Whether each class has an output. Two classes always have just one, which is positive for class 1."""
        return self.classes > 2 and self.voting == "one-against-rest"

    def pairs(self) -> list[tuple[int, int]]:
        """List the positive and the negative class of each one-against-one output, in LIBSVM's order."""
        return [(1, 0)] if self.classes == 2 else list(combinations(range(self.classes), 2))

    def pair_slots(self) -> Indices:
        """Locate both classes of each pair in LIBSVM's flattened (classes, classes - 1) table, as (2, pairs).

        In that table, a class's row has a column for each other class.
        """
        first, second = np.transpose(self.pairs())
        return np.array([first * (self.classes - 1) + second - 1, second * (self.classes - 1) + first])

    def by_class(self, positive: NDArray[Any], negative: NDArray[Any], add: np.ufunc = np.add) -> NDArray[Any]:
        """Total each class's pairs: a pair gives its row of `positive` to one class, and of `negative` to the other."""
        totals = np.zeros((self.classes, positive.shape[1]), np.result_type(positive, np.int32))
        for pair, (first, second) in enumerate(self.pairs()):
            add(totals[first], positive[pair], out=totals[first])
            add(totals[second], negative[pair], out=totals[second])
        return totals

    def votes(self, scores: Floats) -> Indices:
        """Count the pairs that each class wins, as (classes, rows)."""
        won = np.ascontiguousarray(scores.T > 0)
        return self.by_class(won, ~won)

    def winners(self, scores: Floats) -> Indices:
        """Return each row's class index. As in LIBSVM, a tied vote goes to the first class."""
        return np.asarray(scores.argmax(axis=1) if self.against_rest else self.votes(scores).argmax(axis=0))
