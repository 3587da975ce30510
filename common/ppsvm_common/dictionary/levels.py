"""Spell each cell of a category, a code, a boolean or a label as its level."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from ppsvm_common.dictionary.booleans import truth_of
from ppsvm_common.dictionary.entries import Derived, Entry
from ppsvm_common.dictionary.markers import ALWAYS_MISSING, NOT_A_VALUE
from ppsvm_common.spelling import cell_text
from ppsvm_common.tables.column import RawColumn

_DECIMAL_COMMA = re.compile(r"[-+]?(?![1-9][0-9]{0,2},[0-9]{3}$)[0-9]+,[0-9]+")  # Not 1,234, which may be whole.


def speller(entry: Entry, *, label: bool = False) -> Callable[[str], str]:
    """Return what gives one cell its level, or "" if it is missing. No other cell plays a part.

    A cell that is none of the entry's levels keeps a spelling of its own, which for a label is the user's.
    """
    listed, missing = entry.level_of_spelling(), set(map(entry.key, entry.missing or ()))
    # Case and a trailing dot are overlooked, unless they tell two levels apart.
    fold = entry.loose_key
    clashes = Counter(key for key, _ in {(fold(spelling), level) for spelling, level in listed.items()})
    loosely = {fold(spelling): level for spelling, level in listed.items() if clashes[fold(spelling)] == 1}
    by_truth = dict(enumerate(entry.level_names)) if entry.kind == "boolean" else {}
    markers = NOT_A_VALUE if entry.kind in ("number", "date", "boolean") else ALWAYS_MISSING
    if isinstance(entry, Derived):  # The prefix of NA1 is no missing cell.
        markers = frozenset([""])

    def spell(cell: str) -> str:
        if (key := entry.key(cell)) in listed:
            return listed[key]
        if cell in markers or key in missing:
            return ""
        if by_truth and (truth := truth_of(cell)) is not None:
            return by_truth[truth]
        return (loosely.get(fold(key)) if loosely else None) or (cell if label else key)

    return spell


def distinct_cells(column: RawColumn, entry: Entry) -> list[str]:
    """Return `column.distinct`'s cells, with a decimal point for a decimal comma."""
    cells: list[str] = column.distinct[1].to_pylist()
    if column.dtype == "float32":  # Otherwise 0.1 would be 0.10000000149011612.
        return [cell and cell_text(float(str(np.float32(cell)))) for cell in cells]
    if column.dtype or entry.kind == "code":
        return cells
    return [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]
