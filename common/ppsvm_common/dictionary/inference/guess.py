"""What is inferred of one column."""

import functools
from dataclasses import dataclass

from ppsvm_common.dictionary.entries import UNDECLARED, Entry, FeatureKind
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput


@dataclass(frozen=True)
class Guess:
    entry: Entry
    id_like: bool = False
    empty: bool = False
    markers_only: bool = False  # It holds only text such as "None", which means missing if others have numbers.
    binary: bool = False  # It holds only 0 and 1, which are booleans if others have such.
    doubt: BadInput | None = None  # It matters only if the column is used as inferred.
    note: str | None = None


def inferred(table: ReadTable, name: str, kind: FeatureKind, **fields: object) -> Entry:
    """Return the column's entry with this kind."""
    declared = table.entry(name)
    if declared is UNDECLARED and not any(fields.values()):
        return plain_entry(kind)
    return declared.model_copy(update={"kind": kind, **fields})


@functools.cache
def plain_entry(kind: FeatureKind) -> Entry:
    return Entry(kind=kind)
