"""What a job would release, and the ways in which that can show a few rows when set beside an earlier release."""

from typing import Literal, Self

from pydantic import NonNegativeInt

from ppsvm_common.data.encoding import Summary
from ppsvm_common.schema import Schema
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.description import Policy
from ppsvm_common.study.job import Id, Training
from ppsvm_common.text import quoted
from ppsvm_party.policy.cell_sets import CellSet
from ppsvm_party.policy.digests import digest, digested_text
from ppsvm_party.policy.row_sets import RowSet

# Each conflict as the coordinator hears it, and with the figures that only the owner sees.
Conflicts = dict[str, str]
# `min_rows` here would hold back nearly every update of a table with a rare class.
_LEAST_CLASS_CHANGE = 3


class PublicModel(Schema):
    terms: str  # A digest of all besides the rows that shapes it.
    weights: NonNegativeInt  # The most that it can have, since a feature map's width is settled only in training.

    @classmethod
    def of(cls, task: Training, study: StudyConfig, summary: Summary) -> Self:
        return cls(
            terms=digest(digested_text(task) + ascii((study.label, study.label_groups))),
            weights=task.most_opened_weights(summary) * task.options.outputs(len(summary.classes)),
        )


class Counts(Schema):
    """Counts that tell when a few rows are all that is new in a class, or all that a new member brings to a column."""

    of: Literal["own rows of a class", "pooled rows of a class", "pooled cells of a column"]
    by_name: dict[str, NonNegativeInt]
    parties: tuple[str, ...] = ()  # Those behind pooled counts.

    def comparable(self, other: Self) -> bool:
        """Pooled counts matter only where parties were added or dropped. Otherwise each party guards its own."""
        now, then = set(self.parties), set(other.parties)
        return not now or now < then or now > then


class Release(Schema):
    rows: RowSet
    # For the pooled means and counts.
    columns: dict[str, CellSet] | None = None
    # For the Gram matrix: a digest of each thing besides the rows that shapes it.
    kernel: dict[str, str] | None = None
    model: PublicModel | None = None
    counts: tuple[Counts, ...] = ()

    def parts(self) -> list["Release"]:
        """Each is judged and stored by itself, so that what was released once is free from then on."""
        parts = [("columns", self.columns), ("kernel", self.kernel), ("model", self.model)]
        counts = [Release(rows=self.rows, counts=(each,)) for each in self.counts]
        rows_alone = Release(rows=self.rows)
        return [rows_alone, *(rows_alone.model_copy(update={name: part}) for name, part in parts if part), *counts]

    def with_counts(self, counts: Counts) -> Self:
        return self.model_copy(update={"counts": (*self.counts, counts)})


class Entry(Schema):
    version: Literal[1] = 1
    job: Id
    release: Release


def kernel_digests(task: Training, study: StudyConfig) -> dict[str, str]:
    columns = sorted((column.name, column.kind) for column in task.columns)
    terms = {
        "columns": (columns, study.label, task.weight, task.min_rows),  # `min_rows` decides which levels are columns.
        "scaling": task.scale,
        "members": (sorted(study.party_names), study.coordinator.name),
    }
    return {term: digest(ascii(value)) for term, value in terms.items()}


def conflicts_of(parts: list[Release], entries: list[Entry], policy: Policy) -> Conflicts:
    """`parts` are those of one release that are not among the entries. There is at least one."""
    rows, min_rows = parts[0].rows, policy.min_rows
    few_rows = _nearly_the_same_rows(rows, entries, min_rows) if Release(rows=rows) in parts else {}
    conflicts = dict(few_rows)
    for part in parts:
        if part.kernel:
            conflicts |= _other_kernel(rows, part.kernel, entries)
        elif part.model:
            conflicts |= _too_many_weights(rows, part.model, entries, policy)
        elif few_rows:  # A few other rows bring a few other cells and counts: that is one reason.
            continue
        elif part.columns:
            conflicts |= _nearly_the_same_cells(part.columns, entries, min_rows)
        elif part.counts:
            conflicts |= _nearly_the_same_counts(rows, part.counts[0], entries, min_rows)
    return conflicts


def _nearly_the_same_rows(rows: RowSet, entries: list[Entry], min_rows: int) -> Conflicts:
    close = [
        (apart, measure, job)
        for earlier, job in {entry.release.rows: entry.job for entry in entries}.items()
        for measure, apart in rows.differences(earlier).items()
        if 0 < apart < min_rows
    ]
    if not close:
        return {}
    apart, measure, job = min(close, key=lambda conflict: conflict[0])
    return {
        f"its rows differ from an earlier job's by fewer than min_rows = {min_rows}": (
            f"It differs from job {job} by {apart:,} in this party's view of the {measure}. "
            "Whoever subtracts the two jobs' pooled figures learns about those few rows."
        )
    }


def _nearly_the_same_cells(columns: dict[str, CellSet], entries: list[Entry], min_rows: int) -> Conflicts:
    """Many rows may be new, or edited elsewhere, while one column changes in a single cell."""
    for name, cells in columns.items():
        earlier = {sketches[name]: entry.job for entry in entries if name in (sketches := entry.release.columns or {})}
        if cells in earlier:  # These figures are out already.
            continue
        for other, job in earlier.items():
            if (apart := cells.apart(other)) < min_rows:
                return {
                    f"a column's filled cells differ from an earlier job's by fewer than min_rows = {min_rows}": (
                        f"Column {quoted(name)} differs from job {job} by {apart:,} of its filled cells. "
                        "Whoever subtracts the two jobs' pooled figures learns about those few cells."
                    )
                }
    return {}


def _nearly_the_same_counts(rows: RowSet, counts: Counts, entries: list[Entry], min_rows: int) -> Conflicts:
    """At a tiny C, a linear model and the pooled means give each class's sum of rows."""
    least = min_rows if counts.of == "pooled cells of a column" else min(min_rows, _LEAST_CLASS_CHANGE)
    earlier = [(entry, other) for entry in entries for other in entry.release.counts if other.of == counts.of]
    for name in sorted({name for _, other in earlier for name in other.by_name} | set(counts.by_name)):
        gaps = [abs(counts.by_name.get(name, 0) - other.by_name.get(name, 0)) for _, other in earlier]
        if 0 in gaps:  # This count is out already.
            continue
        for gap, (entry, other) in zip(gaps, earlier, strict=True):
            # Pooled counts are known late in a job. A few rows more or fewer have been approved by then.
            approved = counts.parties and 0 < abs(rows.pooled - entry.release.rows.pooled) < min_rows
            if gap < least and counts.comparable(other) and not approved:
                return {
                    f"the {counts.of} differ from an earlier job's by fewer than {least}": (
                        f"The {counts.of}{f' ({quoted(name)})' if counts.parties else ''} differ from job "
                        f"{entry.job} by {gap:,}. The two jobs' figures or models would show those few."
                    )
                }
    return {}


def _other_kernel(rows: RowSet, terms: dict[str, str], entries: list[Entry]) -> Conflicts:
    """New terms conflict even if rows were added since, because the old rows are still among them."""
    known_terms = any(entry.release.kernel == terms for entry in entries)
    for entry in entries:
        earlier = entry.release.kernel
        if earlier is None or earlier == terms or (known_terms and entry.release.rows != rows):
            continue
        differing = " and ".join(term for term in terms if terms[term] != earlier.get(term))
        return {
            f"it has already disclosed a kernel under other {differing}": (
                f"Job {entry.job} disclosed a kernel under other {differing}. "
                "From the two Gram matrices, the coordinator can single out columns."
            )
        }
    return {}


def _too_many_weights(rows: RowSet, model: PublicModel, entries: list[Entry], policy: Policy) -> Conflicts:
    """Each weight is one equation in the rows, whichever model it is in. One model alone is for `check_weights`."""
    earlier = (entry.release for entry in entries)
    spent = round(sum(other.model.weights * rows.share_kept(other.rows) for other in earlier if other.model))
    limit = policy.min_rows_per_total_weight
    if not spent or (spent + model.weights) * limit <= rows.pooled:
        return {}
    return {
        f"all models of these rows would have more weights than min_rows_per_total_weight = {limit:g} allows": (
            f"Earlier models of these rows have up to {spent:,} weights, and this one adds up to {model.weights:,}. "
            "With about as many weights as rows, whoever holds the models can tell who was in the table."
        )
    }
