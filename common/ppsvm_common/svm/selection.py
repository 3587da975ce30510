"""Which candidates a job tries, and on which rows it judges them."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_FITS, MAX_FOLDS, MAX_GRID_VALUES
from ppsvm_common.options import Gamma, SvmOptions
from ppsvm_common.schema import Schema

Metric = Literal["accuracy", "balanced-accuracy", "auc", "rmse"]

DEFAULT_FOLDS = 5
LOPSIDED = 0.75  # Of the rows, in one class. Accuracy then says little.


class Selection(Schema):
    """Validate every candidate, then train the best on all rows. Without a grid there is one candidate."""

    C: tuple[PositiveFloat, ...] = ()  # If empty, the options' C is used.
    gamma: tuple[Gamma, ...] = ()
    gamma_factors: tuple[PositiveFloat, ...] = ()  # Times the options' gamma.
    folds: int | None = None
    holdout: float | None = Field(None, gt=0, lt=1)  # A fraction of the rows, in place of folds.
    leave_site_out: bool = False  # Each party's rows are one fold. A job's `folds` is then its number of parties.
    fold_by: str | None = Field(None, min_length=1)  # A column. Rows that have one value in it are held out together.
    seed: NonNegativeInt = 0
    metric: Metric | None = None  # The default is accuracy, or AUC for a rare outcome, or RMSE for regression.
    probability: bool = False
    # The threshold is put where the held-out rows reach one of these.
    sensitivity: float | None = Field(None, gt=0, lt=1)
    specificity: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.folds is not None and not 2 <= self.folds <= MAX_FOLDS:
            raise ValueError(f"--folds takes 2 to {MAX_FOLDS}, not {self.folds:,}")
        for flag, values in ("--C", self.C), ("--gamma", self.gamma or self.gamma_factors):
            if len(values) > MAX_GRID_VALUES:
                raise ValueError(f"{flag} takes at most {MAX_GRID_VALUES} values, not {len(values):,}")
        if self.holdout is not None and self.folds is not None:
            raise ValueError("--holdout takes the place of --folds; give one or the other")
        if self.gamma and self.gamma_factors:
            raise ValueError("give values of gamma or factors of it, not both")
        if self.leave_site_out and (self.holdout or self.fold_by):
            raise ValueError("--leave-site-out makes its own folds; leave out --holdout and --fold-by")
        if self.sensitivity and self.specificity:
            raise ValueError("one threshold can meet only one target; give --sensitivity or --specificity")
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

    @property
    def has_target(self) -> bool:
        return bool(self.sensitivity or self.specificity)

    @property
    def is_grouped(self) -> bool:
        return bool(self.leave_site_out or self.fold_by)

    def sets_threshold(self, options: SvmOptions) -> bool:
        """Whether the scores decide the class. The most probable class would undo a target, or the classes' weights."""
        return self.has_target or bool(self.probability and options.class_weight)

    def check_classes(self, classes: int) -> None:
        if self.has_target and classes != 2:
            raise BadInput(
                f"--sensitivity and --specificity need two classes, and there are {classes}.",
                "Leave them out and use --class-weight balanced, or make two classes with --group, which a study takes "
                'in "ppsvm study create".',
                public=True,
            )

    def for_fold(self, options: SvmOptions) -> SvmOptions:
        """Return the options for training on one fold, whose scores must suit the final model's sigmoid or threshold.

        At a small C, the surrogate's scores grow with C times the number of rows, so C is raised to keep that product.
        """
        if not (self.probability or self.has_target) or options.solver != "surrogate":
            return options
        return options.model_copy(update={"C": options.C / (1 - (self.holdout or 1 / self.splits))})

    def metric_for(self, options: SvmOptions, class_counts: Sequence[int] = ()) -> Metric:
        """By accuracy, a model that never predicts a rare class would be among the best."""
        if self.metric or not options.classifies:
            return self.metric or "rmse"
        if self.has_target or max(class_counts, default=0) > LOPSIDED * sum(class_counts):
            return "auc" if len(class_counts) <= 2 else "balanced-accuracy"
        return "balanced-accuracy" if options.class_weight else "accuracy"

    def check_fits(self) -> None:
        if (fits := self.candidates * self.splits) > MAX_FITS:
            raise BadInput(
                f"{self.candidates:,} candidates of --C and --gamma, each on --folds {self.splits}, make {fits:,} "
                f"fits; the limit is {MAX_FITS:,}.",
                "Try fewer values, or use fewer --folds.",
                public=True,
            )

    def check(self, options: SvmOptions) -> None:
        self.check_fits()
        if options.type == "one-class":
            raise BadInput("--type one-class has no labels to validate against, so it cannot be validated or tuned.")
        for flag in "probability", "sensitivity", "specificity":
            if getattr(self, flag) and not options.classifies:
                raise BadInput(f"--{flag} needs --type c-svc or nu-svc.")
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
