"""What an audit finds, and how it is worded."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ppsvm_common.text import aligned

ATTACKS = {
    "cross-block": "others' rows, from one party's own",
    "local-gram": "one column, from its local Gram",
    "decoy-lists": "a party's cells, from decoy lists",
    "known-10": "the other rows, knowing 10",
    "known-30": "the other rows, knowing 30",
    "binary-columns": "0/1 columns, knowing no row",
    "membership": "who is in the table",
    "differencing": "one row, from jobs with and without",
    "approved-differencing": "the same, once owners approve",
}
# Each protocol and curious member, with the two lines of its column's heading.
VIEWERS = {
    "theses/party": ("theses", "a party"),
    "random-kernel/party": ("random kernel", "a party"),
    "kernel/coordinator": ("kernel", "coordinator"),
    "kernel/parties": ("kernel", "parties"),
    "model/coordinator": ("model", "coordinator"),
    "model/parties": ("model", "parties"),
}
_LEGEND = [
    "100% is everything, and a figure near chance is nothing. A dash marks an attack that was not run.",
    '"parties" are all but one, together. These attacks show the least that a member can learn, not the most.',
]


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
        yield ""
        protocols, members = zip(*VIEWERS.values(), strict=True)
        table = [["", *protocols, ""], ["What a curious member recovers", *members, "chance"]]
        for attack, title in ATTACKS.items():
            scores = [self.scores[viewer].get(attack) for viewer in VIEWERS]
            if any(scores):
                highest = best(scores)
                table.append([title, *map(_cell, scores), f"{highest.chance:.0%}" if highest else ""])
        yield from aligned(table)
        yield ""
        yield from _LEGEND
        yield from self._conclusions()

    def _conclusions(self) -> Iterator[str]:
        for mode in "model", "kernel":
            seen = [self.scores[f"{mode}/{member}"] for member in ("coordinator", "parties")]
            rows = best(scores.get(attack) for scores in seen for attack in ("known-10", "known-30"))
            members = best(scores.get("membership") for scores in seen)
            parts = [
                f"{what} {score.recovered:.0%} (chance {score.chance:.0%})"
                for what, score in [("someone who knows a few rows rebuilds", rows), ("membership shows at", members)]
                if score
            ]
            yield f'With allow = "{mode}", {", and ".join(parts)}.'


def _cell(score: Score | None) -> str:
    if score is None:
        return "-"
    return "refused" if score.refused else f"{score.recovered:.0%}"
