"""Which candidates a job tries, and on which rows it judges them."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_FOLDS, MAX_GRID_VALUES
from ppsvm_common.options import Gamma, SvmOptions
from ppsvm_common.schema import Schema

Metric = Literal["accuracy", "balanced-accuracy", "auc", "rmse"]

DEFAULT_FOLDS = 5


class Selection(Schema):
    """Validate every candidate, then train the best on all rows. Without a grid there is one candidate."""

    C: tuple[PositiveFloat, ...] = Field((), max_length=MAX_GRID_VALUES)  # If empty, the options' C is used.
    gamma: tuple[Gamma, ...] = Field((), max_length=MAX_GRID_VALUES)
    gamma_factors: tuple[PositiveFloat, ...] = Field((), max_length=MAX_GRID_VALUES)  # Times the options' gamma.
    folds: int | None = Field(None, ge=2, le=MAX_FOLDS)
    holdout: float | None = Field(None, gt=0, lt=1)  # A fraction of the rows, in place of folds.
    seed: NonNegativeInt = 0
    metric: Metric | None = None  # The default is accuracy, or RMSE for regression.
    probability: bool = False

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.holdout is not None and self.folds is not None:
            raise ValueError("--holdout takes the place of --folds; give one or the other")
        if self.gamma and self.gamma_factors:
            raise ValueError("give values of gamma or factors of it, not both")
        return self

    @classmethod
    def default_grid(cls, options: SvmOptions) -> Self:
        """Try powers of ten for C, and multiples of the options' gamma, where the formulation has those."""
        costs = (0.01, 0.1, 1.0, 10.0) if options.kernel == "linear" else (0.1, 1.0, 10.0, 100.0)
        return cls(
            C=costs if _has_cost(options) else (),
            gamma_factors=(0.1, 0.3, 1.0, 3.0) if options.kernel != "linear" else (),
        )

    @property
    def splits(self) -> int:
        """How many models judge one candidate."""
        return 1 if self.holdout else self.folds or DEFAULT_FOLDS

    @property
    def candidates(self) -> int:
        return max(1, len(self.C)) * max(1, len(self.gamma or self.gamma_factors))

    @property
    def tunes(self) -> bool:
        return bool(self.C or self.gamma or self.gamma_factors)

    def for_fold(self, options: SvmOptions) -> SvmOptions:
        """Return the options for training on one fold, whose scores must suit the final model's Platt sigmoid.

        At a small C, the surrogate's scores grow with C times the number of rows, so C is raised to keep that product.
        """
        if not self.probability or options.solver != "surrogate":
            return options
        return options.model_copy(update={"C": options.C / (1 - (self.holdout or 1 / self.splits))})

    def metric_for(self, options: SvmOptions) -> Metric:
        return self.metric or ("accuracy" if options.classifies else "rmse")

    def check(self, options: SvmOptions) -> None:
        if options.type == "one-class":
            raise BadInput("--type one-class has no labels to validate against, so it cannot be validated or tuned.")
        if self.probability and not options.classifies:
            raise BadInput("--probability needs --type c-svc or nu-svc.")
        if (self.metric_for(options) == "rmse") == options.classifies:
            offered = "accuracy, balanced-accuracy or auc" if options.classifies else "rmse"
            raise BadInput(f"--metric {self.metric} does not suit --type {options.type}.", f"Use {offered}.")
        if len(self.C) > 1 and not _has_cost(options):
            raise BadInput(f"--type {options.type} has no C to tune.")
        if len(self.gamma or self.gamma_factors) > 1 and options.kernel == "linear":
            raise BadInput("--kernel linear has no gamma to tune.")

    def paths(self, options: SvmOptions, features: int, variance: float) -> list[list[SvmOptions]]:
        """List the candidates: one path of rising C for each gamma. A gamma from the grid is resolved to a number."""
        own = options.resolve_kernel(features, variance).gamma
        named = [options.model_copy(update={"gamma": gamma}).resolve_kernel(features, variance) for gamma in self.gamma]
        gammas = {kernel.gamma for kernel in named} | {own * factor for factor in self.gamma_factors}
        tried: list[Gamma] = [*sorted(gammas)] or [options.gamma]
        return [
            [options.model_copy(update={"C": cost, "gamma": gamma}) for cost in sorted(set(self.C)) or [options.C]]
            for gamma in tried
        ]


def _has_cost(options: SvmOptions) -> bool:
    return options.type not in ("nu-svc", "one-class")
