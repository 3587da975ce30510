"""As many of a linear model's weights as a page can hold, or a kernel model's columns by importance."""

from dataclasses import dataclass
from itertools import groupby, islice

from ppsvm import explain
from ppsvm_common.study.model_file import Model

_MOST_PAIRS = 10  # Past this, a class's pairs are averaged into one list.
_MOST_WEIGHTS = 5_000  # Over all lists. An export has the rest.


@dataclass(frozen=True)
class WeightList:
    name: str
    base: float
    weights: list[explain.Weight]


def weight_lists(model: Model) -> list[WeightList]:
    if not explain.is_linear(model):
        return []
    by_class = model.header.outputs > _MOST_PAIRS
    bases = explain.base_scores(model, by_class=by_class)
    by_output = groupby(explain.weights(model, by_class=by_class), lambda weight: weight.output)
    return [WeightList(name, bases[name], list(islice(own, _MOST_WEIGHTS // len(bases)))) for name, own in by_output]


def importances(model: Model) -> list[explain.Importance]:
    return [] if explain.is_linear(model) or model.header.private else explain.importance(model)[:_MOST_WEIGHTS]
