"""The training options as flat keywords, which are also the command line's flags, and the records they stand for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, Self, TypedDict

from ppsvm_common.data.columns import COLUMN_LISTS, ColumnOptions
from ppsvm_common.data.encoding import Scale
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_JOB_EPSILON
from ppsvm_common.options import Formulation, Gamma, KernelName, SolverName, SurrogateRoute, SvmOptions, WorkingSet
from ppsvm_common.study.job import Goal, Mode
from ppsvm_common.svm.selection import Metric, Selection
from ppsvm_coordinator.plan import Request

_VALIDATION = ("folds", "holdout", "probability", "metric", "leave_site_out", "fold_by", "sensitivity", "specificity")


class Options(TypedDict, total=False):
    """A list of values for `C` or `gamma` asks for the best of them."""

    solver: SolverName
    type: Formulation
    kernel: KernelName
    C: float | Sequence[float]
    gamma: Gamma | Sequence[Gamma]
    degree: int
    coef0: float
    nu: float
    epsilon: float
    tol: float
    class_weight: Literal["balanced"] | Mapping[Any, float]
    working_set: WorkingSet
    surrogate_route: SurrogateRoute
    scale: Scale
    drop: Sequence[str]
    keep: Sequence[str]
    categorical: Sequence[str]
    weight: str
    folds: int
    holdout: float
    leave_site_out: bool
    fold_by: str
    probability: bool
    sensitivity: float
    specificity: float
    metric: Metric
    seed: int
    dask: str
    dp_epsilon: float | Literal["auto"]
    positive: Any
    parties: Sequence[str]
    name: str


@dataclass(frozen=True)
class Settings:
    options: SvmOptions = field(default_factory=SvmOptions)
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    selection: Selection | None = None
    dask: str | None = None  # The address of a scheduler that runs the folds.
    dp_epsilon: float | Literal["auto"] | None = None  # None if it was not asked for.
    positive: str | None = None
    parties: tuple[str, ...] | None = None
    name: str | None = None
    asked: dict[str, Any] = field(default_factory=dict)  # The keywords that were given, as a model records them.

    @classmethod
    def of(
        cls, keywords: Mapping[str, Any], *, secure: bool = False, tune: bool = False, validate: bool = False
    ) -> Self:
        """Check keywords, in which None means the default. With `tune` and no list of values, use the default grid."""
        if unknown := keywords.keys() - Options.__annotations__.keys():
            raise TypeError(f"there is no training option {min(unknown)!r}")
        given = {name: value for name, value in keywords.items() if value is not None and value is not False}
        if keywords.get("positive") is False:  # That is a class here.
            given["positive"] = False
        asked = {name: _plain(value) for name, value in given.items() if name not in ("name", "dask")}
        asked = {name: value for name, value in asked.items() if value != []}
        if given.keys() & {"sensitivity", "specificity"}:  # Otherwise the scores of a rare class may tell nothing.
            given.setdefault("class_weight", "balanced" if given.get("type", "c-svc").endswith("svc") else None)
        for name in given.keys() & {"sensitivity", "specificity"}:
            if isinstance(given[name], Real) and not 0 < float(given[name]) < 1:
                raise BadInput(f"--{name} is a fraction between 0 and 1, such as 0.9, not {given[name]}.")
        if "leave_site_out" in given and "folds" in given:
            raise BadInput("--leave-site-out makes one fold of each site.", "Leave out --folds.")
        lists = {name: list(given.pop(name)) for name in ("C", "gamma") if _is_list(given.get(name))}
        # With another type the surrogate would be refused here, and `request` gives the better reason.
        if secure and given.get("type", "c-svc") == "c-svc":
            given.setdefault("solver", "surrogate")
        if isinstance(given.get("class_weight"), Mapping):
            given["class_weight"] = {str(name): weight for name, weight in given["class_weight"].items()}
        given |= {name: names_of(given[name]) for name in COLUMN_LISTS if name in given}

        options = SvmOptions.parse(_among(given, SvmOptions.model_fields), "the training options")
        columns = ColumnOptions.parse(_among(given, ColumnOptions.model_fields), "the column options")
        if tune and not lists:
            default = Selection.default_grid(options).model_dump(exclude_unset=True)
            lists = {name: values for name, values in default.items() if name.removesuffix("_factors") not in given}
        selection = None
        if tune or validate or lists or _among(given, _VALIDATION):
            selection = Selection.parse(lists | _among(given, [*_VALIDATION, "seed"]), "the validation options")
            selection.check(options)
        if "positive" in given and not options.classifies:
            raise BadInput("--positive needs --type c-svc or nu-svc.")
        named: dict[str, Any] = {
            "name": given.get("name"),
            "parties": names_of(given["parties"]) if "parties" in given else None,
        }
        Request.parse({"options": options} | named, "the training options")
        positive = str(given["positive"]) if "positive" in given else None
        epsilon = _checked_epsilon(given.get("dp_epsilon"))
        return cls(options, columns, selection, given.get("dask"), epsilon, positive, asked=asked, **named)

    @property
    def stated_epsilon(self) -> float | None:
        """None leaves the job's cost to the table's size."""
        return None if self.dp_epsilon == "auto" else self.dp_epsilon

    def request(self, disclose: Mode, goal: Goal = "model") -> Request:
        """Return the job to ask of a study. Refuse one that is not offered, before any daemon is involved."""
        if disclose != "model":
            self.refuse_epsilon(f"--disclose {disclose}", "Leave it out, or use --disclose model.")
        fields: dict[str, Any] = {
            "disclose": disclose,
            "options": self.options,
            "columns": self.columns,
            "selection": self.selection,
        }
        fields |= {"goal": goal} | {name: getattr(self, name) for name in ("positive", "parties", "name", "asked")}
        request = Request.parse(fields | {"dp_epsilon": self.stated_epsilon}, "the training options")
        request.check()
        return request

    def refuse_epsilon(self, noiseless: str, remedy: str) -> None:
        """Refuse an epsilon where there is no noise. To ignore it would let the user believe that there is some."""
        if self.dp_epsilon is not None:
            raise BadInput(f"--dp-epsilon does not apply: {noiseless} adds no noise, and so has no epsilon.", remedy)


def _checked_epsilon(given: Any) -> float | Literal["auto"] | None:
    if given is None:
        return None
    if isinstance(given, str) and given == "auto":
        return "auto"
    if isinstance(given, Real) and not isinstance(given, bool) and 0 < float(given) <= MAX_JOB_EPSILON:
        return float(given)
    raise BadInput(f"--dp-epsilon is auto, or a number over 0 and at most {MAX_JOB_EPSILON:,.0f}, not {given!r}.")


def names_of(given: Any) -> tuple[str, ...]:
    """Take one name of a column or label, or a list of them."""
    return tuple(map(str, given if _is_list(given) else [given]))


def _plain(value: Any) -> Any:
    """The same in JSON's own types."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if _is_list(value):
        return list(map(_plain, value))
    if isinstance(value, str | bool | int):
        return value
    return float(value) if isinstance(value, Real) and math.isfinite(value) else str(value)


def _is_list(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _among(given: Mapping[str, Any], names: Any) -> dict[str, Any]:
    return {name: given[name] for name in names if name in given}
