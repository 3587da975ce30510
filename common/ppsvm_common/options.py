"""Which SVM to train. The defaults are those of scikit-learn's `SVC`."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from ppsvm_common.errors import BadInput
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import label_key

KernelName = Literal["linear", "rbf", "poly", "sigmoid"]
Formulation = Literal["c-svc", "nu-svc", "one-class", "epsilon-svr", "nu-svr"]
SolverName = Literal["decomposition", "surrogate"]
WorkingSet = Literal[
    "two-level",
    "maximal-violating",
    "tau-violating",
    "sigma-violating",
    "second-order",
    "joachims",
    "mixed",
    "cache-aware",
    "hybrid",
    "feasible-direction",
]
SurrogateRoute = Literal["newton", "multiplicative"]
Gamma = PositiveFloat | Literal["scale", "auto"]


class Kernel(Schema):
    """A kernel function whose gamma has been worked out."""

    name: KernelName
    gamma: PositiveFloat = 1.0
    degree: int = Field(3, ge=0)
    coef0: float = 0.0


class SvmOptions(Schema):
    solver: SolverName = "decomposition"
    type: Formulation = "c-svc"
    kernel: KernelName = "rbf"
    C: PositiveFloat = 1.0
    gamma: Gamma = "scale"
    degree: int = Field(3, ge=0)
    coef0: float = 0.0
    nu: float = Field(0.5, gt=0, le=1)
    epsilon: float = Field(0.1, ge=0)
    tol: PositiveFloat = 1e-3
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    working_set: WorkingSet = "two-level"
    surrogate_route: SurrogateRoute = "newton"

    @model_validator(mode="after")
    def _refuse_what_is_not_offered(self) -> Self:
        if self.solver == "surrogate" and self.type != "c-svc":
            cause = f"--type {self.type} needs --solver decomposition, or no --solver"
            raise ValueError(cause)
        if self.solver == "surrogate" and self.working_set != "two-level":
            raise ValueError("--working-set needs --solver decomposition (across parties, with --disclose kernel)")
        if self.solver != "surrogate" and self.surrogate_route != "newton":
            raise ValueError("--surrogate-route needs --solver surrogate")
        if self.class_weight is not None and not self.classifies:
            raise ValueError("--class-weight needs --type c-svc or nu-svc")
        if isinstance(self.class_weight, dict) and min(self.class_weight.values(), default=1) <= 0:
            raise ValueError("each --class-weight must be above zero")
        return self

    @property
    def classifies(self) -> bool:
        return self.type in ("c-svc", "nu-svc")

    @property
    def regresses(self) -> bool:
        return self.type in ("epsilon-svr", "nu-svr")

    def outputs(self, classes: int) -> int:
        """Count a model's outputs: one for each pair of classes, or for the surrogate, for each class."""
        if classes <= 2:
            return 1
        return classes if self.solver == "surrogate" else classes * (classes - 1) // 2

    def coefficients_per_row(self, classes: int) -> int:
        """Count the outputs in which one training row takes part."""
        return self.outputs(classes) if self.solver == "surrogate" else max(1, classes - 1)

    def class_weights(self, classes: Sequence[str], counts: Sequence[int]) -> list[float]:
        """Return each class's multiplier of C. `balanced` gives every class the same total weight."""
        if self.class_weight == "balanced":
            return [sum(counts) / (len(classes) * count) if count else 1.0 for count in counts]
        if not self.class_weight:
            return [1.0] * len(classes)
        named, keys = self.class_weight, [label_key(name) for name in classes]
        if unknown := [name for name in named if label_key(name) not in keys]:
            cause = f'--class-weight names "{unknown[0]}", which is not a class. The classes are: {", ".join(classes)}.'
            raise BadInput(cause, public=True)
        by_key = {label_key(name): weight for name, weight in named.items()}
        return [by_key.get(key, 1.0) for key in keys]

    def resolve_kernel(self, features: int, variance: float) -> Kernel:
        """Work out gamma, given the variance over all cells of the encoded table."""
        if isinstance(self.gamma, float):
            gamma = self.gamma
        elif self.gamma == "auto":
            gamma = 1 / features
        else:
            gamma = 1 / (features * variance) if variance > 0 else 1.0
        return Kernel(name=self.kernel, gamma=gamma, degree=self.degree, coef0=self.coef0)
