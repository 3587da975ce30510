"""How large a Nyström map is, and what to say of one that retains little of its kernel.

The retained fraction is the mean, over made-up rows, of a row's squared features over k(x, x). An exact map has 1.
"""

from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.limits import MAX_MAP_WIDTH
from ppsvm_common.options import Kernel

# Every role keeps two ring elements for each feature of each row.
_MOST_CELLS = 1 << 27
_MOST_ROWS = _MOST_CELLS // 128
# A small table allows few weights but can afford many landmarks, among which the best directions are kept.
_AFFORDABLE_CELLS, _MOST_CANDIDATES = 1 << 20, 768
_MANY_FEATURES = 20
# A smaller table's private map keeps as many directions as at this size. A detector needs the faint ones.
FULL_MAP_ROWS = 10_000
_LITTLE_RETAINED = 0.5
_EXACT = "The exact kernel needs --disclose kernel, to which every party must consent."


def landmarks_for(rows: int, classes: int) -> int:
    """More rows can fit a finer boundary, so the landmarks grow with them."""
    return 256 if rows < 400 else 512 if rows < (20_000 if classes == 2 else 4000) else MAX_MAP_WIDTH


def private_landmarks(rows: int, classes: int, features: int) -> int:
    """Among many features a landmark is near fewer rows, so there are twice as many.

    There are a few under a power of two, at which a matrix's columns would evict each other from the cache.
    """
    return min(landmarks_for(rows, classes) * (2 if features > _MANY_FEATURES else 1), MAX_MAP_WIDTH) - 8


def private_width(rows: int, horizontal: bool) -> int:
    """The most features of a private map. A party with whole rows need not keep them all."""
    return MAX_MAP_WIDTH + 1 if horizontal else _MOST_CELLS // rows


def map_size(summary: Summary, max_weights: int) -> tuple[int, int]:
    """Return the landmarks of a map for the solver on shares, and the most features that it may make of them."""
    if summary.rows > _MOST_ROWS:
        raise BadInput(
            f"with --disclose exact-model, an rbf or poly kernel takes at most {_MOST_ROWS:,} rows, not "
            f"{summary.rows:,}.",
            f"Use --kernel linear or --disclose model. {_EXACT}",
            public=True,
        )
    if max_weights < 2 or not summary.encoding.features:
        cause = f"{summary.rows:,} rows of {summary.encoding.features:,} encoded columns leave no feature to train on."
        remedy = "Use more rows, or ask each party's owner to consider a lower min_rows_per_weight in party.toml."
        raise BadInput(cause, remedy, public=True)
    return exact_map_size(summary.rows, len(summary.classes), max_weights)


def exact_map_size(rows: int, classes: int, max_weights: int) -> tuple[int, int]:
    width = min(landmarks_for(rows, classes), _MOST_CELLS // rows)
    return max(width, min(_AFFORDABLE_CELLS // rows, _MOST_CANDIDATES)), min(width, max_weights - 1)


def map_notices(kernel: Kernel, retained: float) -> list[str]:
    if retained >= _LITTLE_RETAINED:
        return []
    flag = f"--gamma than {kernel.gamma:.2g}" if kernel.name == "rbf" else f"--degree than {kernel.degree}"
    return [
        f"The feature map limits this model: it approximates the kernel, and keeps only about {retained:.0%} of its "
        f"detail, where {_LITTLE_RETAINED:.0%} would do. A lower {flag}, or fewer columns, would help. {_EXACT}"
    ]
