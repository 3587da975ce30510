"""What the sums over the rows take: those of a private job or an evaluation, and those for exact landmarks."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

from ppsvm_common.limits import MAX_FOLDS
from ppsvm_common.mpc import costs as mpc
from ppsvm_common.mpc.costs import WORD, Memory, Words
from ppsvm_common.mpc.exponential import Exponential
from ppsvm_common.secure_svm.features.costs import kernel_values, likely_rank, most_steps
from ppsvm_common.secure_svm.features.width import FULL_MAP_ROWS, private_landmarks, private_width
from ppsvm_common.study.shape import Shape
from ppsvm_common.sums.batches import cluster_rows, most_clusters, preparing_batches, sample_batches, step_batches
from ppsvm_common.sums.bounds import EDGES, MAX_REACH
from ppsvm_common.sums.exact import CLUSTER_ROUNDS, MAX_CLUSTERS, MAX_COVARIANCE_WIDTH, MOST_EDGES, PILOT_EDGES
from ppsvm_common.sums.local_rows import KEPT_BYTES, ROW_BYTES, SCORED_CELLS, TILE_CELLS, TILE_ROWS
from ppsvm_common.sums.queries import MAGNITUDES, Bins, Clusters, Confusion, Errors, Features, Gradient, Spread, Sum
from ppsvm_common.sums.shared_rows import SUM_CELLS

# The private trainer's schedule: the steps of a descent, of each further C on a path, and those that find a step size.
STEPS, LATER_STEPS, POWER_STEPS = 30, 9, 5
NOISY_CLUSTER_ROUNDS = 3
_FEW_ROWS = 5000  # A study of no more could not afford to buy its figures twice.
_QUERY_WORDS = 35  # Its text.
_BINS = len(EDGES) + 1


class Mapped(NamedTuple):
    """The features that the parties hold of each row."""

    landmarks: int
    width: int

    @classmethod
    def of(cls, query: Features) -> Self:
        return cls(0 if query.kernel.name == "linear" else len(query.landmarks), query.projection.shape[1])

    @classmethod
    def likely(cls, shape: Shape, sharpness: float) -> Self:
        if shape.task.goal == "evaluation":
            return cls(shape.centres, shape.outputs + 1)
        if shape.task.goal == "description" or shape.task.options.kernel == "linear":
            return cls(0, shape.features + 1)
        # Of a table that is not large, the faintest landmarks and directions are left out. This is measured.
        filled = 0.77 if shape.task.options.kernel == "rbf" and shape.rows < 200_000 else 1
        most = private_landmarks(shape.rows, shape.classes, shape.features)
        landmarks = likely_rank(shape, sharpness * filled, most)
        width = int(min(filled * landmarks, 6 * math.sqrt(max(shape.rows, FULL_MAP_ROWS)))) + 1
        return cls(landmarks, min(width, private_width(shape.rows, shape.horizontal)))


def exact_clusters(rows: int, min_rows: int) -> int:
    """A small table gains from many. A large one has fewer, since on shares each costs comparisons for every row."""
    return min(MAX_CLUSTERS, int(rows / 1.4 / max(10, min_rows)), max(most_clusters(horizontal=False), 2**19 // rows))


def is_clustered(rows: int, *, horizontal: bool, linear: bool) -> bool:
    """On shares, k-means would send more than all the rest of a linear job."""
    return horizontal or not linear or rows <= _FEW_ROWS


def private_words(shape: Shape) -> Words:
    task, maps = shape.task, [Mapped.likely(shape, sharpness) for sharpness in shape.sharpness]
    words = _figures(shape) if shape.buys_figures else _opened(2 * len(task.columns))
    if task.goal == "description":
        return words + _opened(4 * shape.features) * 4
    if task.goal == "evaluation":
        counts = _bins(shape, maps[0], 1, PILOT_EDGES) + _bins(shape, maps[0], 1, MOST_EDGES)
        return _mapping(shape, maps[0]) + counts + _confusion(shape, maps[0], 1) * (shape.classes != 2)

    tunes, folds, best = shape.costs * len(maps) > 1, shape.splits, maps[len(maps) // 2]
    for mapped in maps:
        words += _mapping(shape, mapped) + _opened(_BINS)
        words += _spread(_batch(shape, preparing_batches(shape.rows)), mapped, 1) * POWER_STEPS
        words += (
            _descent(shape, mapped, folds, STEPS)
            if shape.costs == 1
            else _descent(shape, mapped, folds, LATER_STEPS) * (shape.costs + 1)
        )
        words += _confusion(shape, mapped, folds) * shape.costs * tunes
    words += _mapping(shape, best) * (len(maps) > 1)
    words += _descent(shape, best, 1, STEPS) * (tunes or bool(task.selection and task.selection.holdout))
    if task.selection or not shape.classes:
        words += _bins(shape, best, 1, MOST_EDGES) + _bins(shape, best, folds, MOST_EDGES)
    if not shape.classes and task.options.kernel == "rbf":  # The far groups.
        whole = Mapped(0, shape.features + 1)
        words += _mapping(shape, whole) + _clusters(shape, whole, 2 * min(24, shape.features + 3), exact=False) * 1.5
    model = best.landmarks * shape.features + (best.landmarks or shape.features) * shape.outputs
    return words + _confusion(shape, best, 1) + Words(each=model)


def landmark_words(shape: Shape) -> Words:
    """The covariance and the k-means of an exact-model job."""
    return _population(shape, exact_clusters(shape.rows, shape.task.min_rows), CLUSTER_ROUNDS, exact=True)


def private_memory(shape: Shape, own_rows: float) -> Memory:
    mapped = Mapped.likely(shape, max(shape.sharpness))
    scores = shape.splits * shape.outputs
    training = _sums_memory(shape, own_rows, mapped, scores, max(mapped.width * scores, shape.classes**2))
    # The coordinator makes up 3,000 rows, maps them, and keeps the descent's state.
    making = WORD * 3000 * (3 * mapped.landmarks + mapped.width + 4 * shape.features + scores)
    making += WORD * 10 * (mapped.width * scores + shape.classes**2)
    figures = population_memory(shape, own_rows) if shape.buys_figures else Memory(0, 0)
    if shape.task.goal == "description":
        return figures
    return figures.or_later(Memory(training.party, training.coordinator + making))


def population_memory(shape: Shape, own_rows: float) -> Memory:
    if (width := shape.features + 1) > MAX_COVARIANCE_WIDTH + 1:
        return Memory(0, WORD * 4 * width**2)
    batches = _sample_batches(shape) if shape.task.rho else 1
    scores = most_clusters(shape.horizontal) // 2
    return _sums_memory(_batch(shape, batches), own_rows / batches, Mapped(0, width), scores, width**2)


def query_memory(shape: Shape, own_rows: float, mapped: Mapped, query: Features | Sum) -> float:
    """A party's, while it answers this query on rows that are so mapped."""
    total, scores, tiles = 0 if isinstance(query, Features) else math.prod(query.shape), 0, 0.0
    if isinstance(query, Clusters):
        scores = query.outputs // 2
    elif isinstance(query, Gradient | Confusion | Bins | Errors):
        total, scores = max(total, query.weights.size), query.weights[0].size
    elif isinstance(query, Spread):
        scores = query.shape[1] // 2
    if isinstance(query, Bins) and not shape.horizontal:  # A tile has one row at the least.
        tiles = 180 * scores * len(query.edges)
    return _sums_memory(shape, own_rows, mapped, scores, total).party + tiles


def _sums_memory(shape: Shape, own_rows: float, mapped: Mapped, scores: int, total: int) -> Memory:
    """For the mapped rows, and one sum of `total` numbers for which each row has so many scores."""
    basis = mapped.landmarks or shape.features
    query = WORD * (2 * mapped.landmarks * shape.features + 3 * basis * mapped.width + 8 * total)
    if shape.horizontal:
        tile_rows = min(own_rows, TILE_ROWS, TILE_CELLS / max(basis, mapped.width, shape.features))
        tiles = tile_rows * (4 * basis + 6 * mapped.width + 24 * shape.features) + 30 * min(
            SCORED_CELLS, tile_rows * scores
        )
        kept = min(KEPT_BYTES, own_rows * (2 * mapped.width + ROW_BYTES))
        return Memory(query + tiles + kept, query + WORD * shape.parties * total)
    models = max(shape.splits, min(scores // shape.outputs, MAX_FOLDS))
    kept = WORD * shape.rows * (mapped.width + _BINS + 4 * max(2, shape.classes) + 2 * models)
    tiles = 90 * min(SUM_CELLS, shape.rows * max(basis, 3 * scores, _BINS))
    return Memory(
        query + 2 * kept + tiles,
        query + (2 * kept - WORD * shape.rows * mapped.width) + (0.9 + shape.parties / 6) * tiles,
    )


def _figures(shape: Shape) -> Words:
    """The encoding, and the population. How many clusters the noise allows is a rough guess."""
    numbers = sum(column.kind == "number" for column in shape.task.columns)
    encoding = _opened(numbers * len(MAGNITUDES)) + _opened(6 * numbers) * 4 + _opened(3 * shape.features) * 3
    clusters = min(most_clusters(shape.horizontal), int(shape.rows / _cluster_rows(shape)))
    clustered = is_clustered(shape.rows, horizontal=shape.horizontal, linear=shape.task.options.kernel == "linear")
    sample = _batch(shape, _sample_batches(shape))
    return encoding + _population(sample, clusters * clustered, NOISY_CLUSTER_ROUNDS, exact=False)


def _likely_noise(shape: Shape, part: float) -> float:
    """In a sum of rows of about the usual length, for which this part of the job's cost pays."""
    rho = shape.task.rho or 1.0
    return 1.5 * (1 if shape.horizontal else 2) / math.sqrt(2 * rho * part)


def _cluster_rows(shape: Shape) -> float:
    return cluster_rows(_likely_noise(shape, 0.03), shape.features)


def _sample_batches(shape: Shape) -> int:
    return sample_batches(shape.rows, shape.features, _cluster_rows(shape), shape.horizontal)


def _batch(shape: Shape, batches: int) -> Shape:
    return replace(shape, rows=shape.rows // batches)


def _population(shape: Shape, clusters: int, rounds: int, *, exact: bool) -> Words:
    if shape.features > MAX_COVARIANCE_WIDTH:
        return Words()
    whole = Mapped(0, shape.features + 1)
    words = _mapping(shape, whole) + _spread(shape, whole, whole.width)
    return words + _clusters(shape, whole, clusters, exact=exact) * rounds if clusters >= 4 else words


def _mapping(shape: Shape, mapped: Mapped) -> Words:
    basis, is_rbf = mapped.landmarks or shape.features, shape.task.options.kernel == "rbf"
    # An RBF map's projection travels in float32.
    words = Words(
        each=mapped.landmarks * shape.features + basis * mapped.width / (2 if is_rbf and mapped.landmarks else 1)
    )
    if shape.horizontal:
        return words
    lengths = mpc.is_negative(1, 59, len(EDGES)) + mpc.mask(max(2, shape.classes) + 1)
    words += _on_shares(shape, lengths, len(EDGES))
    if not mapped.landmarks:
        return words + mpc.mask(mapped.width).for_rows(shape.rows)
    # At the default gamma, the clipping leaves no kernel value under about 2^-30.
    steps = Exponential.reaching(30 * min(max(shape.sharpness), MAX_REACH) * (1 if shape.classes else 2)).steps
    if is_rbf and shape.task.goal == "model" and steps <= most_steps(shape.parties):
        words += Words(each=shape.features + 1, dealt=steps * basis, rounds=1).for_rows(shape.rows)
    else:
        words += kernel_values(shape, basis).for_rows(shape.rows, basis)
    return words + Words(each=1.5 * mapped.width, dealt=2 * mapped.width, rounds=1).for_rows(shape.rows)


def _spread(shape: Shape, mapped: Mapped, directions: int) -> Words:
    row = mpc.mask(1) + mpc.rescale(directions) + mpc.mask_product(directions)
    return _opened(2 * mapped.width * directions) + _on_shares(shape, row, directions)


def _clusters(shape: Shape, mapped: Mapped, count: int, *, exact: bool) -> Words:
    row = mpc.tournament(count, 43 if exact else 24) + mpc.mask(count + 1)
    return _opened(2 * mapped.width * count) + Words(rounds=3 * exact) + _on_shares(shape, row, count)


def _descent(shape: Shape, mapped: Mapped, models: int, steps: int) -> Words:
    outputs, edges = shape.outputs, 2 if shape.task.options.regresses else 1
    row = mpc.negative_bit(1, 24, edges) + mpc.times_bit(edges) + mpc.mask(1)
    if outputs > 1:
        row += mpc.tournament(outputs, 24) + mpc.mask(1) + mpc.mask_product(outputs)
    noise = _likely_noise(shape, 0.55) * math.sqrt(max(1, models - 1) * min(2, outputs) / shape.rows)
    batch = _batch(shape, step_batches(shape.rows, mapped.width * outputs, noise, steps))
    sums = _on_shares(batch, row.for_rows(models), models * outputs)
    # On shares, the query leaves together with the first table.
    step = _opened(1.5 * mapped.width * models * outputs) + sums + Words(rounds=shape.horizontal - 1)
    return step * steps + _on_shares(shape, mpc.mask(max(2, shape.classes)) + mpc.mask_product(1), 0)


def _confusion(shape: Shape, mapped: Mapped, models: int) -> Words:
    classes = max(2, shape.classes)
    row = (
        mpc.truncate(shape.outputs) + mpc.mask_product(classes) + mpc.winners(shape.outputs, 26) + mpc.mask(classes + 1)
    )
    weights = mapped.width * models * shape.outputs
    return _opened(weights + classes**2) + _on_shares(shape, row, models * shape.outputs)


def _bins(shape: Shape, mapped: Mapped, models: int, edges: int) -> Words:
    cells, weights = edges * shape.outputs, mapped.width * models * shape.outputs
    row = (
        mpc.truncate(shape.outputs)
        + mpc.mask_product(max(2, shape.classes))
        + mpc.is_negative(shape.outputs, 27, edges)
    )
    return _opened(weights + 3 * cells) + _on_shares(shape, row + mpc.mask(cells + 1), models * cells)


def _opened(numbers: float) -> Words:
    """A query and its answer, which have so many numbers between them."""
    return Words(each=_QUERY_WORDS + numbers, rounds=1)


def _on_shares(shape: Shape, row: Words, width: int) -> Words:
    return Words() if shape.horizontal else row.for_rows(shape.rows, width, SUM_CELLS)
