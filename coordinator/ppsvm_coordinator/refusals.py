"""Failures that are gathered, so that the analyst hears of them all at once."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from ppsvm_common.errors import PpsvmError, Refused


@contextlib.contextmanager
def keeping(failures: list[PpsvmError]) -> Iterator[None]:
    """Keep any failure, and go on."""
    try:
        yield
    except PpsvmError as error:
        failures.append(error)


@contextlib.contextmanager
def noting(refusals: list[Refused], party: str) -> Iterator[None]:
    """Keep a refusal that this party would give, and go on."""
    try:
        yield
    except Refused as refusal:
        refusals.append(dataclasses.replace(refusal, member=party))


def joint_refusal(refusals: Sequence[Refused]) -> Refused:
    """Name together the parties that give one reason."""
    by_reason: dict[str, Refused] = {}
    for refusal in refusals:
        if (first := by_reason.setdefault(refusal.text, refusal)) is not refusal:
            first.member = f"{first.member}, {refusal.member}"
            first.remedy = first.remedy.replace("its owner", "each one's owner")
    first, *others = by_reason.values()
    return dataclasses.replace(first, remedy=" ".join([first.remedy, *map(str, others)]).strip())
