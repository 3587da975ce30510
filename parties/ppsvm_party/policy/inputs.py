"""What an exact result is bound to: a keyed digest of every party's input, and the terms of the study.

A digest covers a party's whole input at once, so no guess of a single row or id can be tested against it.
"""

import hashlib
import hmac
from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import PositiveInt

from ppsvm_common.schema import Schema
from ppsvm_common.spelling import column_key
from ppsvm_common.study.config import StudyConfig
from ppsvm_common.study.job import Training
from ppsvm_party.alignment import Alignment
from ppsvm_party.site import OwnTable, Site


class Inputs(Schema):
    rows: PositiveInt  # Pooled.
    parties: dict[str, str]  # Each party's digest, under a key that only that party has.
    terms: dict[str, str]

    @classmethod
    def of(cls, study: StudyConfig, rows: int, digests: list[bytes]) -> Self:
        parties = {name: digest.hex() for name, digest in zip(study.party_names, digests, strict=True)}
        return cls(rows=rows, parties=parties, terms=study.result_digests())

    def changes_since(self, earlier: Self) -> list[str]:
        now, then = self.parties, earlier.parties
        return [
            *(f"the input of {name}" for name in now if then.get(name, now[name]) != now[name]),
            *(f"the study's {term}" for term in self.terms | earlier.terms if self._differs_in(term, earlier)),
            *([f"the number of rows, from {earlier.rows:,} to {self.rows:,}"] if self.rows != earlier.rows else []),
        ]

    def _differs_in(self, term: str, other: Self) -> bool:
        return self.terms.get(term) != other.terms.get(term)


def digest_input(site: Site, task: Training, alignment: Alignment, key: bytes) -> bytes:
    """Digest the rows that the job uses, in whatever order they lie, with their ids where rows are matched by id.

    Columns that the job leaves out count too, so that jobs on other columns have the same input. The exceptions
    are dates, such as that of an export, and columns that are ignored or cannot be read: they count only if the job
    uses them, if only to group its folds. This site's settings for reading its cells count too.
    """
    digests, fold_by = [], (task.selection and task.selection.fold_by) or ""
    for own, placed in zip(site.tables, alignment.tables, strict=True):
        read = [*(column.header for column in placed.columns.values()), task.weight or "", site.study.label or ""]
        used = set(map(column_key, [*site.study.declared.inputs(read), fold_by]))
        skipped = _incidental(own) - used
        if site.study.partition == "horizontal" and column_key(own.id_column) != column_key(fold_by):
            skipped.add(column_key(own.id_column))
        names = tuple(sorted({column_key(name) for name in own.table.names} - skipped))
        picked = np.zeros(own.table.rows, bool)
        picked[placed.picked] = True
        digests.append(own.digest(names, picked) + _formats(own, names))
    settings = site.config.model_dump_json(
        include={"decimal", "date_order", "columns"}, exclude_none=True
    ).removeprefix("{}")
    return hmac.digest(key, b"".join(sorted(digests)) + settings.encode(), "sha256")


def _formats(own: OwnTable, names: Iterable[str]) -> bytes:
    """Rows that the job leaves out help to show the decimal mark and the order of a date, and so what the rest mean."""
    table, found = own.read.whole, []
    for name in names:
        entry = table.entry(name)
        if entry.order or (entry.kind in ("number", "ignored", None) and table.amounts(name).mark == ","):
            found.append((name, entry.order))
    return ascii(found).encode() if found else b""


def _incidental(own: OwnTable) -> set[str]:
    counted = {column_key(info.name) for info in own.info.columns if not info.fault and info.kind != "date"}
    return set(map(column_key, own.table.names)) - counted - {column_key(own.id_column)}


def digest_task(task: Training) -> str:
    """Name all besides the inputs that shapes a result. A job that repeats both shows nothing new."""
    return hashlib.sha256(task.model_dump_json().encode()).hexdigest()[:32]
