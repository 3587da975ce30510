"""A whole job's memory, bytes and rounds, in any mode. Each member works them out for itself, from a `Shape`."""

from collections.abc import Sequence
from typing import NamedTuple

from ppsvm_common.mpc.costs import WORD, Memory, Words
from ppsvm_common.mpc.gram_plan import SPARE_COLUMNS
from ppsvm_common.mpc.iblt import SIZES
from ppsvm_common.mpc.secure_sum import NAME_WORDS, WIDE_WORDS
from ppsvm_common.secure_svm.costs import training_memory, training_words
from ppsvm_common.study.shape import Holding, Shape
from ppsvm_common.sums.costs import landmark_words, population_memory, private_memory, private_words
from ppsvm_common.svm.solver_memory import solver_memory

_CODE_BYTES = 270e6  # Python, the libraries and the compiled loops.
_FORKED_BYTES = 30e6  # What a forked daemon has of that for itself.
_WHOLE_ROW_BYTES = 56  # Where the cells are encoded a tile at a time: a row's place, position and label.


class Size(NamedTuple):
    """One member's part in a job, in bytes."""

    idle: float  # Its memory without the job.
    working: float  # What the job adds at its peak.
    traffic: float = 0  # In both directions. All of a job's passes through the coordinator.

    @property
    def memory(self) -> float:
        return self.idle + self.working


class Sizes:
    def __init__(self, shape: Shape) -> None:
        self.shape, self._words = shape, _words(shape)
        self.rounds = round(self._words.rounds)

    def of_party(self, own: Holding) -> Size:
        shape, words = self.shape, self._words
        traffic = words.each + words.owned * own.cells + words.dealt * own.is_last + _aligning(shape, own)
        # The cells are encoded by column, and then copied to lie by row.
        encoded = encoded_bytes(shape, own)
        working = encoded + max(encoded, _memory(shape, shape.rows * own.rows).party)
        return Size(idle_bytes(own.table_bytes), working, WORD * traffic)

    def of_coordinator(self, parties: Sequence[Holding]) -> Size:
        shape, words = self.shape, self._words
        matching = sum(_aligning(shape, own) for own in parties)
        traffic = words.each * shape.parties + words.owned + words.dealt + matching
        return Size(
            idle_bytes(0), WORD * (3 * matching + 2 * shape.rows) + _memory(shape, 0).coordinator, WORD * traffic
        )


def simulated_size(shape: Shape, parties: Sequence[Holding]) -> Size:
    """All members together, on one machine. The daemons are forked from one process, and share most of its code."""
    sizes = Sizes(shape)
    members = [sizes.of_coordinator(parties), *map(sizes.of_party, parties[: shape.parties])]
    # Counted as working memory, so that a refusal can name the parties as its cause.
    return Size(2 * _CODE_BYTES, sum(each.memory - _CODE_BYTES + _FORKED_BYTES for each in members))


def idle_bytes(table_bytes: float) -> float:
    return _CODE_BYTES + table_bytes


def encoded_bytes(shape: Shape, own: Holding) -> float:
    """A party's encoded cells, and its rows' positions and labels."""
    if shape.horizontal and _sums_only(shape):
        return shape.rows * (_WHOLE_ROW_BYTES * own.rows + 1)
    return WORD * shape.rows * (shape.features * own.cells + 8 * own.rows + 1)


def _aligning(shape: Shape, own: Holding) -> int:
    """Where rows are matched, the words of each row's pseudonym and position."""
    return 0 if shape.horizontal else 3 * own.table_rows


def _sums_only(shape: Shape) -> bool:
    return shape.task.disclose == "model" or shape.task.goal == "evaluation"


def _words(shape: Shape) -> Words:
    task, features = shape.task, shape.features
    words = Words(each=400 + 60 * len(task.columns) + 6 * features + 20 * shape.parties, rounds=5)  # Keys and records.
    if _sums_only(shape):
        return words + private_words(shape)
    numbers = sum(column.kind == "number" for column in task.columns)
    named = features - numbers + 2 * shape.classes
    counting = sum(20 * size for size, smaller in zip(SIZES, (0, *SIZES), strict=False) if named > 3 * smaller)
    words += Words(each=counting + named * NAME_WORDS + 2 * numbers * WIDE_WORDS, rounds=4)
    if task.goal == "description":
        return words
    if task.disclose == "kernel":
        return words + _kernel_words(shape)
    return words + training_words(shape) + landmark_words(shape) * (task.options.kernel != "linear")


def _kernel_words(shape: Shape) -> Words:
    task, rows, sketch = shape.task, shape.rows, _sketch(shape)
    joint = sum(width for width, column in zip(shape.widths, task.columns, strict=False) if len(column.holders) > 1)
    words = Words(each=(rows + joint) * sketch, owned=rows * (joint + 1 + bool(task.selection)), rounds=2)
    if task.keeps_rows:
        return words + Words(owned=rows * task.options.coefficients_per_row(shape.classes))
    outputs = task.options.outputs(shape.classes)
    return words + Words(
        each=shape.features * (sketch + 2 * outputs) + sketch * outputs, dealt=sketch * outputs, rounds=1
    )


def _memory(shape: Shape, own_rows: float) -> Memory:
    task, linear = shape.task, shape.task.options.kernel == "linear"
    if _sums_only(shape):
        return private_memory(shape, own_rows)
    if task.goal == "description":
        return Memory(0, 0)
    if task.disclose == "exact-model":
        return (Memory(0, 0) if linear else population_memory(shape, own_rows)).or_later(training_memory(shape))
    sketch, outputs = _sketch(shape), task.options.outputs(shape.classes)
    # T = A' P and its masks, the tiles, and what the party is sent of the model.
    sharing = WORD * (4 * shape.features * sketch + 12 * min(1 << 18, shape.rows * sketch))
    model = WORD * 4 * ((shape.features + sketch) * outputs if linear else own_rows * max(1, shape.classes))
    solving = solver_memory(shape.rows, min(shape.features, sketch), shape.classes, task.options, task.selection)
    return Memory(sharing + model, sharing + WORD * (shape.rows + 3 * sketch) * sketch + solving)


def _sketch(shape: Shape) -> int:
    return min(shape.rows, shape.features + SPARE_COLUMNS)
