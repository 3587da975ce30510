"""What the coordinator asks of the parties. Each checks it against its policy, and signs it."""

import secrets
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Scale, Summary
from ppsvm_common.limits import MAX_CLASSES, MAX_COLUMNS, MAX_MAP_WIDTH
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.svm.selection import Selection

PROTOCOL_VERSION = 6

# From the least that is disclosed to the most. Consent to a mode covers those before it.
Mode = Literal["model", "exact-model", "kernel"]
Goal = Literal["model", "description", "evaluation"]
# Safe as a file name.
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
ID_GLOB = "[0-9a-f]" * 16
# A scoring job's pseudonyms show the coordinator which ids are asked again, for this long after its first query.
LINKED_SECONDS = 600
QUERIES_AT_ONCE = 16  # Of one party's, the most that the coordinator works on together.


def new_id() -> str:
    return secrets.token_hex(8)


def keeps_rows(mode: Mode, options: SvmOptions) -> bool:
    """Whether a study's model has support vectors, which stay with the parties."""
    return mode == "kernel" and options.kernel != "linear"


class Query(Schema):
    """Rows that a party wants scored."""

    id: Id
    model: Id
    rows: NonNegativeInt  # Zero where the coordinator renews a job, and no query waits.
    wanted: tuple[NonNegativeInt, ...] = Field((), max_length=MAX_COLUMNS)  # The model's columns that the rows lack.


class Training(Schema):
    """A job on the study's own rows. Only one whose goal is a model trains and publishes."""

    kind: Literal["training"] = "training"
    goal: Goal = "model"
    # In a horizontal study, the only parties that take part. A column's holders are then places among these.
    parties: tuple[str, ...] | None = Field(None, min_length=1)
    disclose: Mode
    options: SvmOptions
    scale: Scale
    columns: tuple[Column, ...] = Field(min_length=1, max_length=MAX_COLUMNS)
    weight: str | None = None
    positive: str | None = None
    classes: int = Field(0, ge=0, le=MAX_CLASSES)  # In an evaluation, the model's. It bounds an exact one's counts.
    evaluated: str | None = Field(None, max_length=64)  # That model's digest, to which an approval is bound.
    selection: Selection | None = None
    # Under --disclose model, the most that the job may charge to each party's privacy budget.
    rho: PositiveFloat | None = None
    # The strictest of the parties' own.
    min_rows: PositiveInt
    min_rows_per_weight: float = Field(ge=0)

    @model_validator(mode="after")
    def _check_rho(self) -> Self:
        if (self.rho is None) == (self.disclose == "model"):
            raise ValueError("a job has a privacy cost under --disclose model, and only then")
        # Otherwise a party would say, without noise, which cells of a chosen column are missing or negative.
        if self.disclose == "model" and self.weight:
            raise ValueError("a job under --disclose model has no sample weights")
        return self

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        # One party's shares would be its cells, and its exact figures would be pooled with nobody's.
        if self.parties and len(set(self.parties)) < 2 and self.disclose != "model":
            raise ValueError("a job without noise needs two parties")
        # How many rows that would hold out depends on their cells, and could be a single one.
        if self.selection and self.selection.fold_by and self.selection.holdout:
            raise ValueError("a study holds groups out only in folds")
        return self

    @property
    def keeps_rows(self) -> bool:
        return self.goal == "model" and keeps_rows(self.disclose, self.options)

    def covers(self, options: SvmOptions) -> bool:
        """Whether this job may publish a model that was trained with these options."""
        selection = self.selection
        if selection is None:
            return options == self.options
        tuned = {"C": options.C} if options.C in selection.C else {}
        return options == self.options.model_copy(update=tuned | {"gamma": options.gamma})

    def sharpest_kernel(self, summary: Summary) -> Kernel:
        """Return the kernel of the candidate that needs the Gram matrix most exactly."""
        spread = summary.encoding.features, summary.encoding.variance()
        return summary.kernel(self.selection.paths(self.options, *spread)[-1][0] if self.selection else self.options)

    def max_weights(self, summary: Summary) -> int:
        """The most weights that each classifier may have. A further one brings more equations, but as many unknowns."""
        return int(summary.rows / self.min_rows_per_weight) if self.min_rows_per_weight else 1 << 62

    def most_opened_weights(self, summary: Summary) -> int:
        """The most that one classifier can turn out to have. A feature map's width is settled only in training."""
        if self.options.kernel == "linear":
            return summary.encoding.features + 1
        return min(self.max_weights(summary), MAX_MAP_WIDTH + 1)

    def label_header(self, label: str | None) -> str | None:
        """Name the column whose holder also holds a row's target and weight. For one-class, that is the weight's."""
        return label if self.options.type != "one-class" else self.weight


class Scoring(Schema):
    """Score one party's rows, where the support vectors or some of the rows' columns are at other parties.

    The job opens for `query`, and stays open for that party's later ones of the same model and columns.
    """

    kind: Literal["scoring"] = "scoring"
    client: NonNegativeInt
    query: Query
    disclose: Mode = "kernel"  # What the scoring needs: `Header.scoring_mode`.

    @property
    def private(self) -> bool:
        """Whether the model's support vectors stay with the parties, so that the Gram matrix is disclosed again."""
        return self.disclose == "kernel"


class Job(Schema):
    id: Id
    study: str  # The fingerprint.
    task: Training | Scoring = Field(discriminator="kind")
