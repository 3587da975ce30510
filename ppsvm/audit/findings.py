"""What an audit finds, and how it is worded."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ppsvm.report.formats import privacy_cost
from ppsvm_common.text import aligned

_FROM_MESSAGES = {
    "cross-block": "others' rows, from its own",
    "local-gram": "a column, from its Gram",
    "decoy-lists": "cells, from decoy lists",
    "known-10": "other rows, knowing 10",
    "known-30": "other rows, knowing 30",
    "binary-columns": "0/1 columns, knowing none",
}
_FROM_RESULTS = {
    "labels": "the labels",
    "rare-column": "who has a rare value",
    "whole-row": "a whole row",
    "membership": "who is in the table",
    "differencing": "a row, from two jobs",
    "approved-differencing": "the same, once approved",
}
ATTACKS = _FROM_MESSAGES | _FROM_RESULTS
# Each protocol and curious member, with the two lines of its column's heading.
VIEWERS = {
    "theses/party": ("theses", "party"),
    "random-kernel/party": ("random", "kernel"),
    "kernel/coordinator": ("kernel", "coord."),
    "kernel/parties": ("kernel", "parties"),
    "exact-model/coordinator": ("exact-model", "coord."),
    "exact-model/parties": ("exact-model", "parties"),
    "model/coordinator": ("model", "coord."),
    "model/parties": ("model", "parties"),
}
_LEGEND = [
    "100% is everything. Chance is what guessing or prediction alone gets. A dash marks an attack that was not run.",
    '"parties" are all but one, together. These attacks show the least that a member can learn, not the most.',
]
# The attacks that each mode's conclusion quotes.
_QUOTED = {"labels": "of the labels", "rare-column": "of those with a rare value", "whole-row": "of a row"}


class Score(NamedTuple):
    recovered: float  # From 0 to 1.
    chance: float  # What the same guess scores against a shuffled truth.
    refused: bool = False  # The job that the attack needs was stopped before it gave anything out.


REFUSED = Score(0, 0, refused=True)
Scores = dict[str, Score | None]  # By attack; None where the table gives it nothing to work on.


def best(scores: Iterable[Score | None]) -> Score | None:
    """Return the best of several tries. Chance also takes its best, so that the two compare fairly."""
    found = [score for score in scores if score and not score.refused]
    return Score(max(s.recovered for s in found), max(s.chance for s in found)) if found else None


@dataclass(frozen=True)
class AuditSetup:
    split: str
    parties: int
    kernel: str
    table_rows: int
    rows: int  # The rows that were trained on.
    outsiders: int  # The rows that were kept out, for the membership attack.
    theses_rows: int  # The rows on which the published baselines ran.
    features: int
    privacy: dict[str, float] | None  # The epsilon and delta of the private job, if it gave a model.


@dataclass(frozen=True)
class Audit:
    setup: AuditSetup
    scores: dict[str, Scores]  # By viewer.
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        findings = [
            dict(zip(("protocol", "member"), viewer.split("/"), strict=True), attack=attack, **score._asdict())
            for viewer in VIEWERS
            for attack in ATTACKS
            if (score := self.scores[viewer].get(attack))
        ]
        return asdict(self.setup) | {"findings": findings, "notices": self.notices}

    def lines(self) -> Iterator[str]:
        setup = self.setup
        sampled = "a sample of " if setup.rows + setup.outsiders < setup.table_rows else ""
        yield (
            f"Audited {sampled}{setup.rows:,} of the {setup.table_rows:,} rows, with {setup.outsiders:,} more "
            f"as outsiders: {setup.split} split, {setup.parties} parties, {setup.kernel} kernel."
        )
        if setup.theses_rows < setup.rows:
            yield f"The theses' protocols and the random kernel ran on {setup.theses_rows:,} of them."
        if setup.privacy:
            cost = privacy_cost(**setup.privacy)
            yield f"The job under --disclose model spent {cost}. The other modes have no noise."
        protocols, members = zip(*VIEWERS.values(), strict=True)
        table = [["", *protocols, ""], ["What a curious member recovers", *members, "chance"]]
        for heading, attacks in ("From messages:", _FROM_MESSAGES), ("From results, knowing the rest:", _FROM_RESULTS):
            table.append([heading, *[""] * (len(VIEWERS) + 1)])
            for attack, title in attacks.items():
                scores = [self.scores[viewer].get(attack) for viewer in VIEWERS]
                if any(scores):
                    highest = best(scores)
                    table.append([f"  {title}", *map(_cell, scores), f"{highest.chance:.0%}" if highest else ""])
        yield from ["", *aligned(table), "", *_LEGEND, *self._conclusions()]

    def _conclusions(self) -> Iterator[str]:
        for mode, jobs in ("model", "one job gives"), ("exact-model", "its jobs give"):
            found = [(self._best(mode, attack), what) for attack, what in _QUOTED.items()]
            parts = [f"{score.recovered:.0%} {what} (chance {score.chance:.0%})" for score, what in found if score]
            if parts:
                yield f'With allow = "{mode}", {jobs} someone who knows the rest {", ".join(parts)}.'
        if rows := self._best("kernel", "known-10", "known-30"):
            yield (
                'With allow = "kernel", which allows those too, the coordinator is given the labels, '
                f"and from a few known rows rebuilds {rows.recovered:.0%} of the others."
            )

    def _best(self, mode: str, *attacks: str) -> Score | None:
        seen = [self.scores[f"{mode}/{member}"] for member in ("coordinator", "parties")]
        return best(scores.get(attack) for scores in seen for attack in attacks)


def _cell(score: Score | None) -> str:
    if score is None:
        return "-"
    return "refused" if score.refused else f"{score.recovered:.0%}"
