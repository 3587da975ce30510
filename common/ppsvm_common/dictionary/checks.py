"""Hold a column to its entry. A fault stops a job that uses the column; a remark is only for the table's owner."""

import datetime
import difflib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.dictionary.booleans import are_booleans
from ppsvm_common.dictionary.entries import EPOCH, Derived
from ppsvm_common.dictionary.inference.far_values import far_values
from ppsvm_common.dictionary.lines import line, toml_value, unclear
from ppsvm_common.dictionary.markers import NOT_A_VALUE, UNKNOWN
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text, label_key, sort_labels
from ppsvm_common.text import listed, quoted

# A dictionary leaves out rare levels and extremes, so this fraction of a column's cells may lie outside it.
MOST_OUTSIDE = 0.2
_COMMON = 10  # Rows of a level.
_LONG_SCALE = 12  # Classes.


def check_column(table: ReadTable, name: str, *, label: bool = False) -> None:
    entry = table.entry(name)
    if isinstance(entry, Derived):  # Its own range and levels give only remarks: they could be made to ask anything.
        table.filled(name)
    elif entry.kind in ("number", "date"):
        values = table.numbers(name)
        _check_far_values(table, name, label)
        if entry.range and (outside := _outside(table, name)).sum() > MOST_OUTSIDE * (~np.isnan(values)).sum():
            raise BadInput(
                f"column {quoted(name)} {_outside_text(table, name, outside)}",
                "Is it in another unit, or is that a missing code? A party says so under `columns` in its party.toml, "
                "with `factor` or `missing`. Otherwise widen the range.",
                public=f"column {quoted(name)} has many cells outside the dictionary's range.",
            )
    elif entry.level_names:
        allowed = 0 if entry.kind == "boolean" else MOST_OUTSIDE * table.level_counts(name).total()
        if (unlisted := table.unlisted(name)).total() > allowed:
            raise _unlisted(name, unlisted, "levels")


def _check_far_values(table: ReadTable, name: str, label: bool) -> None:
    if far := suspect_values(table, name)[0]:
        rows = np.isin(_as_written(table, name), far)
        place, codes = table.where(int(rows.argmax())), as_codes(table, name, far)
        found = f"holds {listed(list(map(cell_text, codes)), 5)} in {_rows(int(rows.sum()))}, first at {place}"
        real = (
            table.line(name, missing=[])
            if not table.entry(name).missing
            else table.line(name, range=_holding(table, name, far))
        )
        choices = {"If it means missing": _missing_lines(table, name, codes, label), "If it is real": real}
        raise unclear(name, f"{found}, far from its other cells.", choices, "holds what may be a missing code", place)


def suspect_values(table: ReadTable, name: str) -> tuple[list[float], list[float]]:
    """Return `far_values`, as the file writes them, less those that the dictionary or the site has vouched for."""
    entry, own = table.entry(name), table.settings(name)
    if isinstance(entry, Derived) or not table.rows or () in (entry.missing, own.missing):
        return [], []
    far, suspect = far_values(_as_written(table, name))
    if entry.range:
        low, high = entry.ends
        far = [value for value in far if not low <= own.converted(value) <= high]
    return far, suspect if entry.kind == "number" else []


def _as_written(table: ReadTable, name: str) -> Floats:
    return table.amounts(name).values if table.settings(name).converts else table.numbers(name)


def as_codes(table: ReadTable, name: str, values: list[float]) -> list[float | datetime.date]:
    if table.entry(name).kind == "date":
        return [EPOCH + datetime.timedelta(int(np.clip(value, -719_162, 2_932_896))) for value in values]
    return list(values)


def check_classes(table: ReadTable, label: str) -> None:
    """Refuse labels that the dictionary does not list or, if it lists none, that may mean missing."""
    if table.entry(label).level_names:
        if unlisted := table.unlisted(label, label=True):
            raise _unlisted(label, unlisted, "classes")
        return
    classes = table.labels(label).levels
    others = [name for name in classes if name not in NOT_A_VALUE]
    markers = NOT_A_VALUE if len(others) > 1 and are_booleans(others) else UNKNOWN
    if unknown := [name for name in classes if name in markers]:
        place, _ = table.first(label, _holds(table, label, unknown))
        choices = {
            "If it means missing": _missing_lines(table, label, unknown, label=True),
            "If it is a class": table.line(label, kind=None, classes=classes),
        }
        cause = f"holds the label {quoted(unknown[0])} at {place}."
        raise unclear(label, cause, choices, "holds a label that may mean missing", place)


def check_lone_labels(table: ReadTable, label: str) -> None:
    """Stop at a label that only one row has, which is more often a slip than a class."""
    if table.entry(label).level_names or table.rows < 2 * _COMMON:
        return
    counts, spelled = Counter[str](), dict[str, str]()
    for name, rows in table.level_counts(label, label=True).items():
        counts[spelled.setdefault(label_key(name), name)] += rows
    lone = [name for name, rows in counts.items() if rows == 1]
    is_scale = table.entry(label).kind == "number" and len(counts) > _LONG_SCALE  # Its ends are rare.
    if not lone or is_scale or (len(counts) > 2 and are_booleans(counts)):
        return
    place, _ = table.first(label, _holds(table, label, lone[:1]))
    common, choices = sort_labels(counts.keys() - set(lone)), {}
    meant = {name: difflib.get_close_matches(name, common, 1, 0.7) for name in lone[:20] if not name[-1].isdigit()}
    if all(meant.get(name) for name in lone):
        classes = {each: [name for name in lone if meant[name] == [each]] for each in common}
        choices[f"If it means {quoted(meant[lone[0]][0])}"] = table.line(label, kind=None, classes=classes)
    else:
        choices["To leave such rows out"] = line(label, "cohort", none_of=lone)
    choices["If it is a class"] = table.line(label, kind=None, classes=sort_labels(counts))
    cause = f"holds the label {quoted(lone[0])} only once, at {place}."
    raise unclear(label, cause, choices, "holds a label only once", place)


def _missing_lines(table: ReadTable, name: str, cells: Sequence[object], label: bool) -> str:
    """A label takes a second line, which leaves out the rows that then have none."""
    return "` `".join([table.missing_line(name, *cells), *([labelled_only(name)] if label else [])])


def labelled_only(label: str) -> str:
    return line(label, "cohort", present=True)


def remarks(table: ReadTable, name: str) -> Iterator[str]:
    """Say what may be wrong in a column that has no fault. These quote cells, so they stay with its owner."""
    entry = table.entry(name)
    if isinstance(entry, Derived) and (lost := int(underivable(table, name).sum())):
        hint = " The logarithm needs a number above 0: see `plus`." if entry.log else ""
        yield f"Column {quoted(name)} cannot be derived in {_rows(lost)}, and is missing there.{hint}"
    if entry.kind in ("number", "date"):
        if entry.range and (outside := _outside(table, name)).any():
            yield f"Column {quoted(name)} {_outside_text(table, name, outside)}"
        if suspect := suspect_values(table, name)[1]:
            rows = _rows(int(np.isin(_as_written(table, name), suspect).sum()))
            yield (
                f"Column {quoted(name)} holds {listed(list(map(cell_text, suspect)), 5)} in {rows}, apart from its "
                f"other cells. If that means missing, put this in a dictionary: `{table.missing_line(name, *suspect)}`"
            )
    elif common := Counter({level: rows for level, rows in table.unlisted(name).items() if rows >= _COMMON}):
        yield f"Column {quoted(name)} {_unlisted_text(common, 'levels')} They encode as zeros."


def underivable(table: ReadTable, name: str) -> Flags:
    """Mark the rows that have all that a derived column is made from, and yet no result."""
    sources = np.all([table.filled(source) for source in table.dictionary.inputs([name])], axis=0)
    return np.asarray(sources & ~table.filled(name))


def _outside(table: ReadTable, name: str) -> Flags:
    values: Floats = table.numbers(name)
    low, high = table.entry(name).ends
    return (values < low) | (values > high)


def _outside_text(table: ReadTable, name: str, outside: Flags) -> str:
    place, cell = table.first(name, outside)
    ends = toml_value(table.entry(name).range)
    place += ", once converted" if table.settings(name).converts else ""
    return (
        f"lies outside the dictionary's range {ends} in {_rows(int(outside.sum()))}, such as {quoted(cell)} at {place}."
    )


def _holding(table: ReadTable, name: str, far: list[float]) -> list[float | datetime.date]:
    values = table.numbers(name)
    return as_codes(
        table, name, [float(np.nanmin([*far, np.nanmin(values)])), float(np.nanmax([*far, np.nanmax(values)]))]
    )


def _unlisted(name: str, unlisted: Counter[str], what: str) -> BadInput:
    return BadInput(
        f"column {quoted(name)} {_unlisted_text(unlisted, what)}",
        f"List them there as {what}, other spellings or missing codes. A party can also map its own, with `codes` "
        "under `columns` in its party.toml.",
        public=f"column {quoted(name)} holds {what} that the dictionary does not list.",
    )


def _unlisted_text(unlisted: Counter[str], what: str) -> str:
    shown = [f"{quoted(level)} in {_rows(rows)}" for level, rows in unlisted.most_common(6)]
    return f"holds {what} that the dictionary does not list: {listed(shown, 5).removesuffix('.')}."


def _holds(table: ReadTable, label: str, names: list[str]) -> Flags:
    codes, levels = table.spelled(label, label=True)
    return np.asarray(np.isin(levels, names)[codes])


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
