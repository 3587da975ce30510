"""Tell what a column of numbers holds: measurements, or dates, keys, ticks or codes that only look like them."""

import math
import re

import numpy as np
import pyarrow.compute as pc

from ppsvm_common.arrays import Floats
from ppsvm_common.dictionary.entries import Entry
from ppsvm_common.dictionary.inference.guess import Guess, inferred
from ppsvm_common.dictionary.inference.keys import (
    FEW_LEVELS,
    MANY_LEVELS,
    has_code_name,
    has_id_name,
    numbers_are_keys,
    words_are_keys,
)
from ppsvm_common.dictionary.lines import unclear
from ppsvm_common.dictionary.numbers import Amounts
from ppsvm_common.dictionary.reading import ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key, words_of
from ppsvm_common.tables.arrow import to_numpy
from ppsvm_common.tables.column import matches
from ppsvm_common.tables.options import setting
from ppsvm_common.text import quoted

_DATE_NAME = re.compile(r"date|\b(dt|dob|day|born|birth|datum)\b")


def guess_from_numbers(table: ReadTable, name: str, amounts: Amounts) -> Guess:
    column, values, number = table.column(name), amounts.values, inferred(table, name, "number", unit=amounts.unit)
    if amounts.unit:
        return Guess(number, doubt=_mixed_percentages(table, name, amounts))
    head = set(values[:50].tolist())
    fractions = any(value % 1 > 0 for value in head)
    top = float(np.fmax.reduce(values[:200])) if fractions else 0.0
    if top >= 100 and top.is_integer() and (doubt := _points_or_thousands(table, name, amounts)):
        return Guess(number, doubt=doubt)
    # Many different fractions are measurements. That settles most columns of a wide table at little cost.
    if fractions and len(head) > 35 and not has_code_name(name):
        return Guess(number)
    if all(value in (0, 1) or math.isnan(value) for value in head) and not has_id_name(name):
        zeros, ones = np.count_nonzero(values == 0), np.count_nonzero(values == 1)
        blanks = len(values) - zeros - ones
        if not blanks or blanks == np.count_nonzero(np.isnan(values)):
            # A box is ticked or left blank. As a number, its blanks would become its mean, which is 1.
            ticks = not zeros and min(ones, blanks) >= 10
            return Guess(inferred(table, name, "boolean") if ticks else number, binary=True)
    if _are_packed_dates(table, name, values):
        return Guess(inferred(table, name, "date"))
    if numbers_are_keys(name, column, values, leads_unnamed=table.headless and column_key(name) == "x1"):
        return Guess(number, id_like=True)
    return (None if column.dtype else _guess_from_zeros(table, name, values)) or Guess(number)


def _points_or_thousands(table: ReadTable, name: str, amounts: Amounts) -> BadInput | None:
    """Stop at a column such as 876, 1.134 and 1.897, whose points may group thousands."""
    column, head = table.column(name), amounts.values[:200]
    whole, pointed = head == np.floor(head), head > np.floor(head)
    if column.dtype or column.declared or amounts.respelled or whole.sum() < 3 or not pointed.any():
        return None
    if not head[pointed].max() < np.median(head[whole]) < 1000:
        return None
    if not matches(column.take(np.flatnonzero(pointed)), r"^[1-9][0-9]{0,2}\.[0-9]{3}$").all():
        return None
    place, cell = table.first(name, pointed)
    cause = f"column {quoted(name)} holds {quoted(cell)} at {place} among whole numbers, so it may mean thousands."
    remedy = f'If it does, set {setting("decimal")} to ",", and if not, to ".".'
    return BadInput(cause, remedy, place=place, public=f"column {quoted(name)} has an unclear decimal mark.")


def _mixed_percentages(table: ReadTable, name: str, amounts: Amounts) -> BadInput | None:
    assert amounts.bare is not None
    if amounts.unit != "%" or not (bare := amounts.bare & (amounts.values != 0) & (abs(amounts.values) <= 1)).any():
        return None
    place, cell = table.first(name, bare)
    cause = f"holds percentages, but also {quoted(cell)} at {place}, which may be a fraction."
    choices = {"Write such cells as percentages or, if they are": table.line(name, unit="%")}
    return unclear(name, cause, choices, "holds both percentages and plain numbers", place)


def _are_packed_dates(table: ReadTable, name: str, values: Floats) -> bool:
    """Whether whole numbers are dates such as 20240131. Few could be so by chance, unless the name says it."""
    if ((values[:20] < 19000101) | (values[:20] > 20991231)).any() or table.parsed_dates(name).words is not None:
        return False
    return bool(_DATE_NAME.search(words_of(name))) or len(np.unique(values // 100)) > FEW_LEVELS


def _guess_from_zeros(table: ReadTable, name: str, values: Floats) -> Guess | None:
    """Tell codes such as 0117 and 250.10, whose zeros matter, from numbers that are merely written with zeros."""
    column, named = table.column(name), has_code_name(name)
    padded, head = column.padded, values[:1000]
    if not (padded is not None or named or ((head > np.floor(head)).any() and len(np.unique(head)) <= MANY_LEVELS)):
        return None
    (codes, cells), numbers = column.distinct, values[column.examples]
    filled = ~np.isnan(numbers)
    # Twins are spellings of one number that differ by their zeros alone.
    bare = pc.replace_substring_regex(pc.utf8_ltrim(cells, "0"), r"(\.[0-9]*?[1-9])0+$", r"\1")
    stems = to_numpy(bare.dictionary_encode().indices, np.int64)
    common = filled & (abs(numbers) >= 1) & (column.counts >= (1 if named else 3))
    twins = common & (np.bincount(stems, common)[stems] > 1)
    if not (padded is not None or twins.any()):
        return None
    widest = int(to_numpy(pc.binary_length(cells), np.int64)[filled].max())
    if (
        not named
        and padded is not None
        and (widest <= 2 or ((numbers > np.floor(numbers)).any() and filled.sum() > MANY_LEVELS))
    ):
        return None  # Months and hours, or amounts in a fixed width.
    place, cell = table.first(name, padded if padded is not None else twins[codes] & matches(cells, "0$")[codes])
    code, as_number = inferred(table, name, "code"), table.line(name, kind="number")
    if words_are_keys(name, cells, column.counts * filled):
        return Guess(code, id_like=True) if named or widest > 4 else _either(table, name, code, place, cell)
    if named or (padded is not None and (twins.any() or filled.sum() <= FEW_LEVELS)):
        note = f"Column {quoted(name)} is read as codes, since the zeros of {quoted(cell)} may matter."
        return Guess(code, note=f"{note} If they are numbers, put this in a dictionary: `{as_number}`")
    return _either(table, name, code, place, cell)


def _either(table: ReadTable, name: str, code: Entry, place: str, cell: str) -> Guess:
    choices = {"If the cells are codes": table.line(name, kind="code"), "If numbers": table.line(name, kind="number")}
    cause = f"holds {quoted(cell)} at {place}, whose zeros may matter."
    return Guess(code, doubt=unclear(name, cause, choices, "holds numbers whose zeros may matter", place))
