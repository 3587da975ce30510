"""What a party tells the coordinator about itself, before any job, and what it hears back."""

from collections.abc import Sequence
from typing import Literal, Self, get_args

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ppsvm_common.accounting import DEFAULT_DELTA, DEFAULT_EPSILON, rho_of
from ppsvm_common.data.columns import Column, ColumnInfo
from ppsvm_common.errors import BadInput, PpsvmError, Refused
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.study.job import Id, Mode, Query, Training

Topic = Literal["files", "network", "certificate", "version", "study", "columns", "labels", "ids", "policy"]
WARNING = 0
DEFAULT_MIN_ROWS = 10
_RISKS = {
    "exact-model": "whose results have no noise and can show rows",
    "kernel": "which lets the coordinator largely rebuild the table",
}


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


class Policy(Schema):
    """What one party consents to."""

    # Otherwise `min_rows = true` would mean 1.
    model_config = ConfigDict(strict=True)

    allow: Mode = "model"
    # The privacy budget, for all jobs under --disclose model over the life of the party's folder.
    dp_epsilon: float = Field(DEFAULT_EPSILON, ge=0, le=1e6)
    dp_delta: float = Field(DEFAULT_DELTA, ge=1e-15, le=1e-2)
    min_rows: PositiveInt = DEFAULT_MIN_ROWS
    min_rows_per_weight: float = Field(4, ge=0)
    min_rows_per_total_weight: float = Field(1, ge=0)  # The same, over all models of the rows in use.
    max_queries: NonNegativeInt = 100_000  # Rows scored through the study, for each model.
    allow_id_categories: bool = False  # A column that looks like an id may be read as text, which names its values.
    auto_approve: bool = False  # Standing approval of all that the ledger would refuse.

    @property
    def budget_rho(self) -> float:
        return rho_of(self.dp_epsilon, self.dp_delta)

    def check_mode(self, mode: Mode) -> None:
        modes = get_args(Mode)
        if modes.index(mode) > modes.index(self.allow):
            raise Refused(
                f'it refuses --disclose {mode}; its config allows only "{self.allow}".',
                f'Use --disclose {self.allow}, or ask its owner to consider allow = "{mode}", {_RISKS[mode]}.',
                public=True,
            )


class TableInfo(Schema):
    columns: tuple[ColumnInfo, ...]
    rows: NonNegativeInt
    has_label: bool
    has_id: bool
    findings: tuple[Finding, ...] = ()

    @property
    def headers(self) -> set[str]:
        return {column_key(column.name) for column in self.columns}

    def held(self, columns: Sequence[Column], party: int) -> dict[int, Column]:
        """Which of a job's columns this table of that party has, by their place in the job."""
        headers = self.headers
        return {index: column for index, column in enumerate(columns) if column.held_in(party, headers)}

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
    tables: tuple[TableInfo, ...]
    findings: tuple[Finding, ...] = ()
    queries: tuple[Query, ...] = ()
    staged: tuple[Id, ...] = ()  # Models that it received, without hearing whether they were published.


class Declined(Schema):
    """Why a party's query will not be answered."""

    query: Query
    reason: str = Field(max_length=10_000)
    by_policy: bool


class Recovery(Schema):
    """What became of a party's staged models, and which of its queries were declined."""

    published: tuple[Id, ...] = ()
    abandoned: tuple[Id, ...] = ()
    declined: tuple[Declined, ...] = ()
