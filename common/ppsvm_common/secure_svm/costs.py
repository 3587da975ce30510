"""What training on shares takes. The solver's steps turn on the rows, so their number is a guess."""

import math
from collections import Counter

from ppsvm_common.mpc import costs as mpc
from ppsvm_common.mpc.costs import TILE, WORD, Memory, Words
from ppsvm_common.secure_svm.features.costs import kernel_values, likely_rank
from ppsvm_common.secure_svm.features.width import exact_map_size
from ppsvm_common.secure_svm.validation.held_out import folds_side_by_side
from ppsvm_common.study.shape import Shape

_STEPS, _STEPS_PER_INVERSE = 19, 36
_HISTOGRAM_EDGES = 39


def likely_steps(shape: Shape, cost: float) -> int:
    """As in measured jobs. A large C, or a class against many, leaves few rows near the margin, and that is slow."""
    linear = shape.task.options.kernel == "linear"
    slowness = cost ** (0.1 if linear else 0.2) * (1 if shape.outputs == 1 else 13 if linear else 3)
    return round(min(max(8, _STEPS * slowness), 500))


def training_words(shape: Shape) -> Words:
    selection, rows, outputs = shape.task.selection, shape.rows, shape.outputs
    words, columns, own = mpc.mask(rows * outputs), shape.splits * outputs, shape.task.options.C
    tried = Counter(likely_steps(shape, cost) for cost in ((selection.C or [own]) if selection else ()))
    for (landmarks, most, width), gammas in Counter(_map(shape, each) for each in shape.sharpness).items():
        path = Words(each=landmarks * (shape.features + most)) + _inverse(shape, width)
        if landmarks and not shape.horizontal:
            path += (kernel_values(shape, landmarks) + mpc.rescale(width)).for_rows(rows, landmarks)
        else:
            path += Words(owned=rows * width)
        for steps, candidates in tried.items():
            solving = _solve(shape, width, columns, steps) + mpc.mask_product(2 * rows * columns)
            solving += Words(rounds=solving.rounds * (math.ceil(columns / _side_by_side(shape)) - 1))
            judging = (mpc.winners(outputs, 48) + mpc.mask(shape.classes)).for_rows(rows, shape.classes)
            path += (solving + judging) * candidates
        words += path * gammas
    if selection:
        cells = _HISTOGRAM_EDGES * outputs
        row = mpc.truncate_relu(2 * outputs, 49) + mpc.rescale(outputs) + mpc.is_negative(cells, 21) + mpc.mask(cells)
        words += row.for_rows(rows, 3 * cells) + Words(rounds=3 * _HISTOGRAM_EDGES * (1 + shape.horizontal))
    model = Words(each=landmarks * shape.features + (landmarks + 3 * width) * outputs)
    return words + _solve(shape, width, outputs, likely_steps(shape, own)) + model


def training_memory(shape: Shape, settled_width: int | None = None) -> Memory:
    landmarks, _, width = _map(shape, max(shape.sharpness))
    width = settled_width or width
    maps = min(2, len(shape.sharpness))  # The best so far is kept.
    matrix, side = WORD * shape.rows * width * maps, min(shape.rows, width)
    vectors = WORD * shape.rows * (42 * _side_by_side(shape) + 8 * shape.splits * shape.outputs)
    tiles = (100 if landmarks and not shape.horizontal else 30) * min(TILE, shape.rows * (landmarks or width))
    if shape.task.selection:
        tiles += 60 * min(TILE, shape.rows * 3 * _HISTOGRAM_EDGES * shape.outputs)
    working = vectors + WORD * 36 * side**2 + tiles + WORD * 4 * landmarks * shape.features
    making = WORD * 2048 * 3 * (landmarks + shape.features * bool(landmarks))
    return Memory(2 * matrix + working, matrix + working + tiles * (1 if shape.horizontal else shape.parties) + making)


def _map(shape: Shape, sharpness: float) -> tuple[int, int, int]:
    """Return the landmarks, the most features that they may give, and the likely number."""
    if shape.task.options.kernel == "linear":
        return 0, 0, shape.features + 1
    landmarks, most = exact_map_size(shape.rows, shape.classes, shape.max_weights)
    # It drops the faintest directions, where the private map keeps nearly all.
    likely = likely_rank(shape, sharpness, landmarks)
    if shape.task.options.kernel == "rbf":
        likely = max(min(likely, 256), likely_rank(shape, sharpness / 2, int(0.85 * landmarks)))
    return landmarks, most, min(most, likely) + 1


def _side_by_side(shape: Shape) -> int:
    return shape.outputs * min(shape.splits, folds_side_by_side(shape.rows, shape.outputs))


def _inverse(shape: Shape, width: int) -> Words:
    """A first one, whose iterations grow with the logarithm of the rows."""
    cells = min(shape.rows, width) ** 2
    return mpc.rescale(2 * cells) * (math.log(max(shape.rows, 16), 4) + 2)


def _solve(shape: Shape, width: int, columns: int, steps: int) -> Words:
    cells, weights = shape.rows * columns, width * columns
    step = mpc.mask(cells) + mpc.truncate_relu(cells, 32) + mpc.truncate(2 * weights) + mpc.rescale(2 * weights)
    if shape.task.options.class_weight:
        step += mpc.mask(cells) + mpc.truncate(cells)
    check = mpc.rescale(2 * cells) + mpc.mask(cells) + mpc.truncate(2 * weights) + mpc.is_negative(2 * weights, 63)
    checks, done = 1, math.ceil(math.log2(max(shape.rows, 256)))
    while done < steps:
        checks, done = checks + 1, done + max(3, done // 10)
    inverses = min(3, steps // _STEPS_PER_INVERSE) / 3  # A further one starts from the last.
    return step * steps + (check + Words(rounds=3)) * checks + _inverse(shape, width) * inverses
