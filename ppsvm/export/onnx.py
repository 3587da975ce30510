"""A model as an ONNX graph, from raw columns to predictions.

ONNX's own SVM operators hold 32-bit numbers, so the graph uses plain ones on doubles. No product with a scalar stands
next to a MatMul, because ONNX Runtime would fuse the two and round the scalar to 32 bits.
"""

import json

import numpy as np
from onnx import ModelProto, TensorProto

from ppsvm.export.decision import decision_facts
from ppsvm.export.graph import Graph
from ppsvm.export.inputs import GraphInputs, reading_facts
from ppsvm.export.onnx_columns import GraphColumns
from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.encoding import TextColumn
from ppsvm_common.spelling import level_key
from ppsvm_common.study.model_file import Header, Model
from ppsvm_common.svm.calibration import Platt
from ppsvm_common.svm.outputs import OutputLayout
from ppsvm_common.svm.predictor import Predictor

FORMAT = 1
_DOUBLE, _STRING = TensorProto.DOUBLE, TensorProto.STRING
_ZERO = np.array(0.0)


def to_onnx(model: Model) -> ModelProto:
    header = model.header
    encoding, classes = header.summary.encoding, header.summary.classes
    inputs = GraphInputs(header)
    inputs.check()
    graph = Graph(outputs=["prediction", "scores", "probabilities", *(["in_cohort"] if inputs.cohort else [])])
    columns = GraphColumns(graph, inputs)
    centred, divisors = _encode(graph, header, columns)
    scores = graph.apply("Add", _sums(graph, model.predictor, centred, divisors), model.predictor.intercepts)
    probabilities = _probabilities(graph, header.layout, header.platt, scores) if header.platt else None

    if classes:
        deciding = probabilities if header.predicts_most_probable else None
        winners = graph.apply("ArgMax", deciding or _votes(graph, header.layout, scores), axis=1, keepdims=0)
        graph.output("prediction", graph.apply("Gather", np.array(classes, object), winners), _STRING)
    else:
        values = graph.apply("Squeeze", scores, np.array([1]))
        if header.options.type == "one-class":
            sides = graph.apply("Where", graph.apply("Greater", values, _ZERO), np.array(1), np.array(-1))
            graph.output("prediction", sides, TensorProto.INT64)
        else:
            graph.output("prediction", values, _DOUBLE)
    graph.output("scores", scores, _DOUBLE, header.outputs)
    if probabilities:
        graph.output("probabilities", probabilities, _DOUBLE, len(classes))
    if inputs.cohort:
        graph.output("in_cohort", columns.in_cohort(), TensorProto.BOOL)
    levels = {column.name: list(column.counts) for column in encoding.columns if column.kind == "text"}
    facts = {"format": FORMAT, "model": header.id, "classes": classes, "voting": header.voting, "levels": levels}
    facts |= {"privacy": header.guarantee, **decision_facts(model)}
    if header.dictionary:
        facts["inputs"] = {name: inputs.described(name) for name in inputs.forms}
        facts["in_cohort"] = list(inputs.cohort)
        facts |= reading_facts(header)
    return graph.finish({"ppsvm": json.dumps(facts)})


def _encode(graph: Graph, header: Header, columns: GraphColumns) -> tuple[str, Floats]:
    """Return the centred features, and their divisors. The division is folded into the weights."""
    encoding, parts = header.summary.encoding, []
    figures: list[tuple[float, ...]] = []  # Each feature's mean, the two ends of its range, its shift and its divisor.
    for column in encoding.columns:
        if column.kind == "number":
            parts.append(columns.numbers(column.name))
            figures.append((column.mean, *encoding.raw_range(column), *encoding.shift_and_divisor(column)))
        elif column.counts:
            if header.dictionary:
                found = columns.levels(column.name, list(column.counts))
            else:
                found = _plain_levels(graph, column, columns.cells(column.name))
            parts.append(graph.apply("Cast", found, to=_DOUBLE))
            figures += [(0.0, 0.0, 1.0, 0.0, 1.0)] * column.width
    means, lowest, highest, shifts, divisors = np.array(figures).T
    raw = graph.apply("Concat", *parts, axis=1)
    filled = graph.apply("Where", graph.apply("IsNaN", raw), means, raw)
    if encoding.clip:  # The operator Clip takes only one range for all columns.
        filled = graph.apply("Min", graph.apply("Max", filled, lowest), highest)
    return graph.apply("Sub", filled, shifts), divisors


def _plain_levels(graph: Graph, column: TextColumn, cells: str) -> str:
    """Flag each level of a model without a dictionary, in other programs' spellings of numbers and truth values too."""
    levels = list(column.counts)
    found = graph.apply("Equal", cells, np.array(levels, object))
    for respell in str.upper, str.lower, "{}.0".format, "+{}".format:
        spellings = [respell(level) if level_key(respell(level)) == level else level for level in levels]
        if spellings != levels:
            found = graph.apply("Or", found, graph.apply("Equal", cells, np.array(spellings, object)))
    return found


def _sums(graph: Graph, predictor: Predictor, centred: str, divisors: Floats) -> str:
    """Return the scores without their intercepts."""
    centres, coefficients = predictor.centres, predictor.coefficients
    if centres is None:
        return graph.apply("MatMul", centred, coefficients / divisors[:, None])
    if not len(centres):
        return graph.apply("MatMul", centred, np.zeros((len(divisors), len(predictor.intercepts))))
    values = _kernel(graph, predictor, centres, centred, divisors)
    if predictor.class_sizes is None:
        return graph.apply("MatMul", values, coefficients)
    # As in LIBSVM, each class's centres count only in that class's pairs.
    ends = np.cumsum(predictor.class_sizes, dtype=np.int64)
    by_class = []
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        own = graph.apply("Slice", values, np.array([start]), np.array([end]), np.array([1]))
        by_class.append(graph.apply("MatMul", own, coefficients[start:end]))
    sums = graph.apply("Concat", *by_class, axis=1)
    halves = OutputLayout(len(ends)).pair_slots()
    return graph.apply("Add", *(graph.apply("Gather", sums, half, axis=1) for half in halves))


def _kernel(graph: Graph, predictor: Predictor, centres: Floats, centred: str, divisors: Floats) -> str:
    """Return the kernel values, as (rows, centres)."""
    kernel = predictor.kernel
    if kernel.name == "linear":
        return graph.apply("MatMul", centred, (centres / divisors).T)
    if kernel.name == "rbf":
        # Measuring from the centres' mean keeps large values from cancelling.
        origin = centres.mean(axis=0)
        rows, centres = graph.apply("Sub", graph.apply("Div", centred, divisors), origin), centres - origin
        lengths = graph.apply("ReduceSumSquare", rows, np.array([1]))
        products = graph.apply("MatMul", rows, 2 * kernel.gamma * centres.T)
        products = graph.apply("Sub", products, kernel.gamma * np.einsum("ij,ij->i", centres, centres))
        return graph.apply("Exp", graph.apply("Sub", products, graph.apply("Mul", lengths, np.array(kernel.gamma))))
    products = graph.apply("MatMul", centred, kernel.gamma * (centres / divisors).T)
    products = graph.apply("Add", products, np.full(len(centres), kernel.coef0))
    if kernel.name == "sigmoid":
        return graph.apply("Tanh", products)
    return graph.apply("Pow", products, np.array(float(kernel.degree)))


def _votes(graph: Graph, layout: OutputLayout, scores: str) -> str:
    """Return (rows, classes), in which the first largest wins: the votes or, against the rest, the scores."""
    if layout.against_rest:
        return scores
    won = graph.apply("Greater", scores, _ZERO)
    sides = graph.apply("Cast", graph.apply("Concat", won, graph.apply("Not", won), axis=1), to=_DOUBLE)
    return graph.apply("ReduceSum", graph.apply("Gather", sides, _sides(layout), axis=1), np.array([2]), keepdims=0)


def _probabilities(graph: Graph, layout: OutputLayout, platt: Platt, scores: str) -> str:
    """Follow `Platt.probabilities`: each class's weight is 1 / (1 + the sum of the odds against it)."""
    odds = graph.apply("Add", graph.apply("Mul", scores, np.array(platt.slopes)), np.array(platt.offsets))
    both_ways = graph.apply("Concat", graph.apply("Neg", odds), odds, axis=1)
    against = graph.apply("Gather", both_ways, _sides(layout), axis=1)
    with_one = graph.apply("Pad", against, np.array([0, 0, 1, 0, 0, 0]))  # The padding's 0 is the logarithm of the 1.
    totals = graph.apply("ReduceLogSumExp", with_one, np.array([2]), keepdims=0)
    return graph.apply("Softmax", graph.apply("Neg", totals), axis=1)


def _sides(layout: OutputLayout) -> Indices:
    """List each class's outputs: `output` where it is the positive class, `outputs + output` where the negative."""
    if layout.against_rest:
        return np.arange(layout.classes)[:, None]
    return np.argsort(np.transpose(layout.pairs()).ravel(), kind="stable").reshape(layout.classes, -1)
