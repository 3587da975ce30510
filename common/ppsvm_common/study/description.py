"""What a party tells the coordinator about itself, before any job, and what it hears back."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ppsvm_common.data.columns import Column, ColumnInfo
from ppsvm_common.errors import BadInput, PpsvmError, Refused, Unreachable
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.study.job import Id, Query, Training
from ppsvm_common.study.policy import Policy
from ppsvm_common.tables import Table

Topic = Literal["files", "network", "certificate", "version", "study", "columns", "labels", "ids", "policy", "budget"]
WARNING = 0


class Finding(Schema):
    topic: Topic
    text: str
    exit_code: int = BadInput.exit_code  # With which a job would fail, or WARNING.

    @classmethod
    def of(cls, topic: Topic, error: PpsvmError, *, public: bool = False) -> Self:
        return cls(topic=topic, text=(error.for_others() if public else error).text, exit_code=error.exit_code)

    @classmethod
    def warning(cls, topic: Topic, text: str) -> Self:
        return cls(topic=topic, text=text, exit_code=WARNING)


class TableInfo(Schema):
    columns: tuple[ColumnInfo, ...]
    rows: NonNegativeInt
    has_label: bool
    has_id: bool
    cell_bytes: PositiveInt = Table.cell_bytes  # About what a cell takes in memory. It follows from the file's format.
    findings: tuple[Finding, ...] = ()

    @property
    def headers(self) -> set[str]:
        return {column_key(column.name) for column in self.columns}

    def held(self, columns: Sequence[Column], party: int) -> dict[int, Column]:
        """Which of a job's columns this table of that party has, by their place in the job."""
        headers = self.headers
        return {index: column for index, column in enumerate(columns) if column.held_in(party, headers)}

    def check_labels(self) -> None:
        """Raise the labels' fault, if this table was described with one."""
        for finding in self.findings:
            if finding.topic == "labels" and finding.exit_code:
                raise BadInput(finding.text, 'Its operator finds the cell with "ppsvm check".', public=True)

    def holds_labels(self, task: Training, study_label: str | None, party: int) -> bool:
        """Whether this table may hold rows' targets, sample weights and coefficients."""
        if (label := task.label_header(study_label)) is None:
            # The job has no label, yet someone must keep each row's coefficient: the holder of its first column.
            return task.columns[0].held_in(party, self.headers)
        return self.has_label if label == study_label else column_key(label) in self.headers


class Description(Schema):
    """What a party says of itself before a job is planned."""

    digests: dict[str, str]
    policy: Policy
    spent_rho: NonNegativeFloat = 0  # Of its privacy budget.
    budget_fault: Finding | None = None  # If its records are damaged. Then `spent_rho` says nothing.
    tables: tuple[TableInfo, ...]
    findings: tuple[Finding, ...] = ()
    queries: tuple[Query, ...] = ()
    staged: tuple[Id, ...] = ()  # Models that it received, without hearing whether they were published.

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables)

    def check_budget(self, rho: float, floor: float = 0.0) -> None:
        """Refuse, as the party would, a job that costs `rho`."""
        if self.budget_fault:
            raise Refused(self.budget_fault.text, public=True)
        self.policy.check_budget(self.spent_rho, rho, floor)


class Arrivals(Schema):
    """A party's waiting queries, of which the coordinator has not yet heard."""

    queries: tuple[Query, ...]


class Declined(Schema):
    """Why a party's query will not be answered."""

    query: Id
    exit_code: int
    member: str | None
    step: str | None
    reason: str = Field(max_length=10_000)

    @classmethod
    def of(cls, query: Query, error: PpsvmError) -> Self:
        reason = error.for_others().text[:10_000]
        return cls(query=query.id, exit_code=error.exit_code, member=error.member, step=error.step, reason=reason)

    @property
    def error(self) -> PpsvmError:
        return error_kind(self.exit_code)(self.reason, member=self.member, step=self.step)


def error_kind(exit_code: int) -> type[PpsvmError]:
    return {kind.exit_code: kind for kind in (BadInput, Refused, Unreachable)}.get(exit_code, PpsvmError)


class Recovery(Schema):
    """What became of a party's staged models, and which of its queries were declined."""

    published: tuple[Id, ...] = ()
    abandoned: tuple[Id, ...] = ()
    declined: tuple[Declined, ...] = ()
