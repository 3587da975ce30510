"""Draft a dictionary from one table. It will be shared, so it holds no rare level and no exact extreme."""

import math
from typing import Any

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.data.labels import merged_classes
from ppsvm_common.dictionary.booleans import are_booleans
from ppsvm_common.dictionary.checks import MOST_OUTSIDE, as_codes, suspect_values
from ppsvm_common.dictionary.entries import NO_DICTIONARY
from ppsvm_common.dictionary.inference.far_values import usual_codes
from ppsvm_common.dictionary.inference.keys import has_code_name, has_id_name
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.dictionary.lines import line, toml_value
from ppsvm_common.dictionary.markers import UNKNOWN
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import sort_labels
from ppsvm_common.tables import Table
from ppsvm_common.text import quoted

_PREAMBLE = """\
# A data dictionary for ppsvm. This is a draft: read and correct it, since every member of the study will see it.
# It names only the levels that at least {rows} rows have, and its ranges are widened and rounded.
# Beside a level, list its other spellings:  levels = {{ female = ["F", 2], male = ["M", 1] }}
# To derive a column:                        derived.log_income = {{ log = "income", plus = 1 }}
# To choose a cohort:                        cohort.age = {{ at_least = 18 }}
"""
_MOST_CLASSES = 30  # A label with more different numbers is a quantity.


class Draft:
    def __init__(self, table: Table, id_column: str, label: str | None, min_rows: int) -> None:
        if label:
            table.column(label)  # Refuses a column that is not there.
        self.read = Interpretation.of(table, NO_DICTIONARY, id_column, label)
        self.id_column, self.label, self.min_rows = id_column, label, min_rows
        self.notices = list(table.notices)  # For the owner. They may quote cells, so the file lacks them.

    def text(self) -> str:
        id_column, label = self.id_column, self.label
        head, columns = ["version = 1"], [line(name, **self._column(name)) for name in self.read.guesses]
        if self.read.table.has(id_column):
            head.append(f"id = {toml_value(id_column)}")
        if label:
            fields = self._label(label)
            head.append(f"label = {toml_value(label)}")
            if len(classes := fields.get("classes") or []) == 2:
                head.append(f"positive = {toml_value(classes[1])}")
            columns.insert(0, line(label, **fields))
        return "\n".join([_PREAMBLE.format(rows=self.min_rows), *head, "", *columns, ""])

    def _column(self, name: str) -> dict[str, Any]:
        guess = self.read.guesses[name]
        if guess.id_like or guess.empty:
            return {"kind": "id" if guess.id_like else "ignored"}
        if fault := self.read.fault(name):
            self.notices.append(f"Check the line of {quoted(name)}, which is a guess: {fault.text}")
        else:
            self.notices += self.read.remarks([name])
        fields = dict(guess.entry)
        named = has_id_name(name) or has_code_name(name)
        if guess.entry.kind == "number" and named and not (guess.binary or fault or guess.entry.unit):
            self.notices.append(f"Column {quoted(name)} is drafted as categories, since its name suggests codes.")
            return {"kind": "category", "levels": self._levels(name)}
        try:
            if guess.entry.kind in ("number", "date"):
                return fields | self._numbers(name, binary=guess.binary)
        except BadInput:  # That is its fault, which is among the notices.
            return fields
        if guess.entry.kind != "boolean":
            return fields | {"levels": self._levels(name)}
        return fields | ({} if min(self.read.table.level_counts(name).values()) >= self.min_rows else {"levels": None})

    def _numbers(self, name: str, *, binary: bool = False) -> dict[str, Any]:
        table = self.read.table
        values, far = table.numbers(name), suspect_values(table, name)[0]
        # Fewer rows will do for a code such as -9999, but not so few that it could be someone's own number.
        enough = np.where(usual_codes(np.array(far)), 3, self.min_rows)
        shown = [each for each, rows in zip(far, enough, strict=True) if (values == each).sum() >= rows]
        ends = [0.0, 1.0] if binary else rough_range(values[~np.isnan(values) & ~np.isin(values, far)], self.min_rows)
        if ends and table.entry(name).kind == "date":
            ends = rough_years(ends)
        return {"missing": as_codes(table, name, shown) or None, "range": ends and as_codes(table, name, ends)}

    def _levels(self, name: str) -> list[str] | None:
        """A list that left out many rows would fail the very table that it came from."""
        counts = self.read.table.level_counts(name)
        common = sort_labels(level for level, rows in counts.items() if rows >= self.min_rows and len(level) <= 60)
        if sum(counts[level] for level in common) > (1 - MOST_OUTSIDE / 2) * counts.total():
            return common
        self.notices.append(f"Column {quoted(name)} has many rare levels, so none is listed. Group them with `prefix`.")
        return None

    def _label(self, label: str) -> dict[str, Any]:
        table = self.read.table
        counts = table.level_counts(label, label=True)
        if table.entry(label).kind == "number" and len(counts) > _MOST_CLASSES:
            return {"kind": "number", **self._numbers(label)}
        unknown = [name for name in sorted(counts.keys() & UNKNOWN) if counts[name] >= self.min_rows]
        classes = merged_classes({name: rows for name, rows in counts.items() if name not in unknown})
        common = [name for name, rows in classes.items() if rows >= self.min_rows]
        if rare := [quoted(name) for name in classes if name not in common]:
            self.notices.append(
                f"Too few rows have the labels {', '.join(rare[:10])} for the draft to name them. Add each to "
                "`classes`, as a class or as a spelling of one, or the table will be refused."
            )
        kind = "boolean" if len(common) == 2 and are_booleans(common) else "category"
        return {"kind": kind, "missing": unknown or None, "classes": common or None}


def rough_range(values: Floats, rows: int) -> list[float] | None:
    """Return a round range that rests only on the values which `rows` others lie beyond, if one holds nearly all."""
    if len(values) < 4 * rows:
        return None
    low, high = np.partition(values, [rows, len(values) - 1 - rows])[[rows, -1 - rows]].tolist()
    if (span := high - low) <= 1e-6 * max(abs(low), abs(high)):
        return None
    digits = -math.floor(math.log10(span / 2))
    step = 10.0**-digits
    ends = [step * math.floor((low - span / 2) / step), step * math.ceil((high + span / 2) / step)]
    # Nobody should take an end for someone's value, so it is none even by chance.
    ends = [
        round(end + out * (round(end, digits) in values), digits) for end, out in zip(ends, (-step, step), strict=True)
    ]
    ends[0] = max(ends[0], 0.0) if low >= 0 else ends[0]
    return ends if ((values < ends[0]) | (values > ends[1])).mean() < MOST_OUTSIDE / 2 else None


def rough_years(ends: list[float]) -> list[float]:
    """Widen a range of days to whole years."""
    years = np.array(ends).astype(np.int64).view("M8[D]").astype("M8[Y]") + np.array([0, 1], "m8[Y]")
    return [float(day) for day in years.astype("M8[D]").view(np.int64)]
