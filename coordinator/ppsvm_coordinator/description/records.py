"""The figures of a description, as they are stored and as `--json` gives them."""

import datetime
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import AwareDatetime, Field, NonNegativeFloat

from ppsvm_common.data.columns import Column, ColumnOptions
from ppsvm_common.data.encoding import Summary
from ppsvm_common.data.labels import LabelGroups
from ppsvm_common.dictionary.entries import Dictionary
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.study.job import Mode
from ppsvm_common.study.policy import Balance
from ppsvm_common.sums.queries import LABEL


class Noisy(Schema):
    """The truth is within twice `noise` of `value`, about 95 times in 100. An exact figure has none."""

    value: float
    noise: NonNegativeFloat = 0

    def share_of(self, rows: "Noisy") -> "Noisy":
        whole = max(rows.value, 1)
        share = min(max(self.value / whole, 0), 1)
        return Noisy(value=share, noise=math.hypot(self.noise, share * rows.noise) / whole)


class CellFigures(Schema):
    """One column, over all rows or over one site's. Shares are of those rows, filled or not."""

    missing: Noisy | None = None  # None if only `other` is known, which then includes it.
    # None where too few cells are filled. For a date, these are in days since 1970.
    mean: Noisy | None = None
    deviation: Noisy | None = None
    # Within a narrow window, if the column's own is wide. It has less noise, and so can show a site that is constant.
    core_deviation: Noisy | None = None
    counts: dict[str, Noisy] = Field(default_factory=dict)  # By named level.
    shares: dict[str, Noisy] = Field(default_factory=dict)
    other: Noisy | None = None  # The share of levels that are too rare to be named.

    @classmethod
    def of_levels(cls, rows: Noisy, counts: Mapping[str, float], missing: float | None, noise: float = 0) -> Self:
        """Each count has this much noise."""
        most = rows.value + 2 * rows.noise
        named = {level: Noisy(value=min(max(count, 0), most), noise=noise) for level, count in counts.items()}
        left = rows.value - sum(counts.values()) - (missing or 0)
        other = Noisy(value=left, noise=math.sqrt((len(counts) + 1) * noise**2 + rows.noise**2))
        return cls(
            missing=None if missing is None else Noisy(value=missing, noise=noise).share_of(rows),
            counts=named,
            shares={level: count.share_of(rows) for level, count in named.items()},
            other=other.share_of(rows),
        )

    @classmethod
    def of_numbers(cls, rows: Noisy, filled: float, moments: Sequence[float] | None) -> Self:
        """From an exact count, mean and deviation."""
        mean, deviation = (Noisy(value=each) for each in moments) if moments and filled else (None, None)
        return cls(missing=Noisy(value=rows.value - filled).share_of(rows), mean=mean, deviation=deviation)


class Window(Schema):
    """Cells outside it count as its nearer end."""

    low: float
    high: float
    exceeded: bool = False  # Many cells seem to lie outside.


class ColumnProfile(CellFigures):
    """A column's pooled figures, and each site's."""

    kind: Literal["number", "date", "binary", "category"]  # A binary column holds the numbers 0 and 1.
    unit: str | None = None
    holders: tuple[str, ...] = ()
    window: Window | None = None
    sites: dict[str, CellFigures] = Field(default_factory=dict)


class Scope(Schema):
    """What was described. A stored description serves only a request with the same."""

    terms: dict[str, str] = Field(default_factory=dict)
    disclose: Mode | None = None  # None for a local table.
    label_as: Literal["classes", "quantity", "nothing"]
    parties: tuple[str, ...] | None = None
    columns: ColumnOptions


class Reading(Schema):
    """How the tables were read, which a made-up table must fit."""

    dictionary: Dictionary
    id_column: str
    label: str | None
    label_groups: LabelGroups


class Outlay(Schema):
    epsilon: float
    delta: float
    rho: float


class Measured(NamedTuple):
    """Each list has the pooled figure, and then each site's. Columns go by their place in the job, or by `LABEL`."""

    rows: list[Noisy]
    cells: dict[int, list[CellFigures]]
    windows: Mapping[int, Window] = {}
    sites: Sequence[str] = ()


class Profile(Schema):
    version: Literal[1] = 1
    created: AwareDatetime
    source: str  # The study's name, or the table's.
    scope: Scope
    reading: Reading
    summary: Summary
    rows: Noisy
    sites: dict[str, Noisy]  # Each one's rows, where there are figures by site.
    columns: dict[str, ColumnProfile]
    label: ColumnProfile | None
    notices: tuple[str, ...] = ()  # Of the job.
    privacy: Outlay | None = None
    # By party, as the job ended.
    balances: dict[str, Balance] = Field(default_factory=dict)
    table_rows: dict[str, int] = Field(default_factory=dict)

    @classmethod
    def of(
        cls,
        measured: Measured,
        columns: Sequence[Column],
        reading: Reading,
        binary: set[int],
        parties: Sequence[str] = (),
        **fields: Any,
    ) -> Self:
        entries = reading.dictionary.entries()

        def profile(at: int, header: str, kind: str | None, holders: Sequence[int] = ()) -> ColumnProfile:
            (pooled, *by_site), entry = measured.cells[at], entries.get(column_key(header))
            kind = "category" if pooled.other else "date" if kind == "date" else "binary" if at in binary else "number"
            return ColumnProfile(
                **dict(pooled),
                kind=kind,
                unit=entry.unit if entry else None,
                holders=tuple(parties[party] for party in holders if parties),
                window=measured.windows.get(at),
                sites=dict(zip(measured.sites, by_site, strict=False)),
            )

        return cls(
            created=datetime.datetime.now(datetime.UTC),
            reading=reading,
            rows=measured.rows[0],
            sites=dict(zip(measured.sites, measured.rows[1:], strict=True)),
            columns={
                each.name: profile(at, each.header, each.read_as, each.holders) for at, each in enumerate(columns)
            },
            label=profile(LABEL, reading.label, None) if reading.label and LABEL in measured.cells else None,
            **fields,
        )

    @property
    def with_label(self) -> dict[str, ColumnProfile]:
        return ({str(self.reading.label): self.label} if self.label else {}) | self.columns
