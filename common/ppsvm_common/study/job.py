"""What the coordinator asks of the parties. Each checks it against its policy, and signs it."""

import secrets
from typing import Annotated, Literal, get_args

from pydantic import Field, NonNegativeInt, PositiveInt

from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Scale, Summary
from ppsvm_common.limits import MAX_COLUMNS
from ppsvm_common.options import Kernel, SvmOptions
from ppsvm_common.schema import Schema
from ppsvm_common.svm.selection import Selection

PROTOCOL_VERSION = 1

Mode = Literal["model", "kernel"]
Step = Literal[
    "Describe",
    "OpenJob",
    "Align",
    "Summarize",
    "LocalGram",
    "MaskedProduct",
    "DiscloseLabels",
    "OpenWeights",
    "TrainSealed",
    "Publish",
    "Score",
    "CloseJob",
    "Settle",
]
STEPS: tuple[Step, ...] = get_args(Step)
# Safe as a file name.
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


def new_id() -> str:
    return secrets.token_hex(8)


class Query(Schema):
    """Rows that a party wants scored."""

    id: Id
    model: Id
    rows: PositiveInt


class Training(Schema):
    kind: Literal["training"] = "training"
    disclose: Mode
    options: SvmOptions
    scale: Scale
    columns: tuple[Column, ...] = Field(min_length=1, max_length=MAX_COLUMNS)
    weight: str | None = None
    selection: Selection | None = None
    # The strictest of the parties' own.
    min_rows: PositiveInt
    min_rows_per_weight: float = Field(ge=0)

    @property
    def keeps_rows(self) -> bool:
        """Whether the model has support vectors, which stay with the parties."""
        return self.disclose == "kernel" and self.options.kernel != "linear"

    def steps(self) -> list[Step]:
        if self.disclose == "model":
            return ["Align", "Summarize", "TrainSealed", "Publish"]
        weights: list[Step] = [] if self.keeps_rows else ["OpenWeights"]
        return ["Align", "Summarize", "LocalGram", "MaskedProduct", "DiscloseLabels", *weights, "Publish"]

    def covers(self, options: SvmOptions) -> bool:
        """Whether this job may publish a model that was trained with these options."""
        selection = self.selection
        if selection is None:
            return options == self.options
        tuned = {"C": options.C} if options.C in selection.C else {}
        return options == self.options.model_copy(update=tuned | {"gamma": options.gamma})

    def sharpest_kernel(self, summary: Summary) -> Kernel:
        """Of all candidates, the one that needs the Gram matrix most exactly."""
        spread = summary.encoding.features, summary.encoding.variance()
        return summary.kernel(self.selection.paths(self.options, *spread)[-1][0] if self.selection else self.options)

    def max_weights(self, summary: Summary) -> int:
        """For each classifier. All of them are equations in the same rows, so they share the allowance."""
        rows_per_weight = self.min_rows_per_weight * self.options.outputs(len(summary.classes))
        return int(summary.rows / rows_per_weight) if rows_per_weight else 1 << 62

    def label_header(self, label: str | None) -> str | None:
        """The column whose holder answers for a row's target and weight. A one-class job has no label to go by."""
        return label if self.options.type != "one-class" else self.weight


class Scoring(Schema):
    """Score one party's rows, where the support vectors or some of the rows' columns are at other parties."""

    kind: Literal["scoring"] = "scoring"
    client: NonNegativeInt
    query: Query
    private: bool = True  # The model's support vectors are, so the kernel is disclosed again.

    def steps(self) -> list[Step]:
        return ["Align", "LocalGram", "MaskedProduct", "Score"] if self.private else ["Align", "Score"]


class Job(Schema):
    id: Id
    study: str  # The fingerprint.
    task: Training | Scoring = Field(discriminator="kind")
