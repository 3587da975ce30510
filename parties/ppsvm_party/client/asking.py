"""How to ask a study for scores, and the words for what became of each row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Flags
from ppsvm_common.study.job import Query
from ppsvm_common.study.model_file import Model

DEFAULT_WAIT_SECONDS = 600.0
SCORED, FALLBACK = "scored", "fallback: "


@dataclass(frozen=True)
class Asking:
    wait: float | None = None  # If none is chosen, a fallback does not wait for an absent coordinator.
    fallback: Model | None = None  # Scores, offline, the rows that the study does not.
    say: Callable[[str], None] = lambda _notice: None  # Told at once that no coordinator listens.
    stand_in: Callable[[str, Query], None] | None = None  # Then answers that party's query instead.

    @property
    def seconds(self) -> float:
        if self.wait is not None:
            return self.wait
        return math.inf if self.stand_in else DEFAULT_WAIT_SECONDS


PLAINLY = Asking()


def down(member: str) -> str:
    return f"{member} is down"


def statuses_of(unknown: Flags, parties: Sequence[str]) -> NDArray[Any]:
    """`unknown` says, for each row, which parties lack it."""
    bits = unknown @ (np.uint64(1) << np.arange(len(parties), dtype=np.uint64))
    _, examples, kinds = np.unique(bits, return_index=True, return_inverse=True)
    lacking = ([parties[party] for party in np.flatnonzero(unknown[row]).tolist()] for row in examples)
    return np.array([f"unknown to {' and '.join(names)}" if names else SCORED for names in lacking], object)[kinds]
