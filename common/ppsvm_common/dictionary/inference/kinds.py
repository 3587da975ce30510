"""Infer the kind of each column that the dictionary leaves open, and stop where cells could mean two things."""

import functools
import math
import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.dictionary.booleans import are_booleans, boolean_names
from ppsvm_common.dictionary.dates import spell_dates
from ppsvm_common.dictionary.entries import NO_DICTIONARY, UNDECLARED, Entry, FeatureKind
from ppsvm_common.dictionary.inference.keys import (
    MANY_LEVELS,
    has_code_name,
    has_id_name,
    numbers_are_keys,
    words_are_keys,
)
from ppsvm_common.dictionary.lines import unclear
from ppsvm_common.dictionary.markers import ALWAYS_MISSING, NOT_A_VALUE
from ppsvm_common.dictionary.numbers import Amounts
from ppsvm_common.dictionary.reading import CODE, ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import ANY_NUMBER, column_key, is_number, level_key, words_of
from ppsvm_common.tables.arrow import Strings, from_numpy, strings, to_numpy
from ppsvm_common.tables.column import among, matches
from ppsvm_common.text import quoted

_MEASURED = r"^[-+]?[0-9][0-9.,' \x{a0}\x{202f}]*?\s*(?P<unit>[°µ]?[A-Za-z][A-Za-z/²]{0,7})$"  # 5 kg
_CLOCK = r"[0-9]{1,3}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_DURATION = f"^(-?[0-9]+ (days?|[a-z]*seconds)(,? [+]?{_CLOCK})?|{_CLOCK})$"  # As pandas, numpy and Python write one.
_DATE_NAME = re.compile(r"date|\b(dt|dob|day|born|birth|datum)\b")
_SAMPLE = 3000  # Rows.
_FEW_CELLS, _FEW_LEVELS, _SHORT_SCALE = 100, 12, 5
_ALWAYS_MISSING, _NOT_A_VALUE = strings(sorted(ALWAYS_MISSING)), strings(sorted(NOT_A_VALUE))


@dataclass(frozen=True)
class Guess:
    entry: Entry
    id_like: bool = False
    empty: bool = False
    markers_only: bool = False  # It holds only text such as "None", which means missing if others have numbers.
    binary: bool = False  # It holds only 0 and 1, which are booleans if others have such.
    doubt: BadInput | None = None  # It matters only if the column is used as inferred.
    note: str | None = None


def guess(table: ReadTable, name: str) -> Guess:
    column = table.column(name)
    if column.coded and not matches(column.distinct[1], "(?i)[0-9]|^[-+]?inf").any():
        return _guess_without_digits(table, name)
    if len(column) > 4 * _SAMPLE and not (column.coded or column.dtype) and (found := _guess_from_sample(table, name)):
        return found
    amounts = table.amounts(name)
    if amounts.words is not None:
        return _guess_from_words(table, name, amounts)
    if math.isnan(amounts.values[0]) and np.isnan(amounts.values).all():
        return _guess_without_digits(table, name)
    number = _entry(table, name, "number", unit=amounts.unit)
    if amounts.unit:
        return Guess(number, doubt=_mixed_percentages(table, name, amounts))
    values = amounts.values
    # Many different fractions are measurements. That settles most columns of a wide table at little cost.
    if len(head := set(values[:50].tolist())) > 35 and sum(head) % 1 > 0 and not has_code_name(name):
        return Guess(number)
    if _are_packed_dates(table, name, values):
        return Guess(_entry(table, name, "date"))
    if numbers_are_keys(name, column, values, leads_unnamed=table.headless and column_key(name) == "x1"):
        return Guess(number, id_like=True)
    parts = (
        (column.like(column.distinct[1]).parse(_NOT_A_VALUE).values,)
        if column.coded and not number.missing
        else (values[:100], values)
    )
    binary = all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in parts)
    return (None if column.dtype else _guess_from_zeros(table, name, values)) or Guess(number, binary=binary)


def guess_label(table: ReadTable, name: str) -> Guess:
    """A label keeps the user's spellings. Its kind only decides whether a word such as UNK is missing."""
    amounts = table.amounts(name)
    numeric = amounts.words is None and not np.isnan(amounts.values).all()
    return Guess(_entry(table, name, "number" if numeric else "category"))


def _entry(table: ReadTable, name: str, kind: FeatureKind, **fields: object) -> Entry:
    declared = table.entry(name)
    if declared is UNDECLARED and not any(fields.values()):
        return plain_entry(kind)
    return declared.model_copy(update={"kind": kind, **fields})


@functools.cache
def plain_entry(kind: FeatureKind) -> Entry:
    return Entry(kind=kind)


def _guess_from_sample(table: ReadTable, name: str) -> Guess | None:
    """Tell keys, free text and times without finding their distinct cells, which takes longer than reading the file."""
    column = table.column(name)
    if is_number(column.cell(0)):
        return None
    rows = np.unique(np.random.default_rng(0).integers(0, len(column), _SAMPLE))
    sample = ReadTable(table.raw.with_columns({name: column}).only(rows), NO_DICTIONARY)
    if len(sample.column(name).distinct[1]) < 0.99 * len(rows):
        return None
    found = guess(sample, name)
    if found.entry.kind == "date":
        return Guess(_entry(table, name, "date", order=table.parsed_dates(name).order))
    return (
        Guess(_entry(table, name, "category"), id_like=True)
        if found.id_like and found.entry.kind == "category"
        else None
    )


def _guess_without_digits(table: ReadTable, name: str) -> Guess:
    """Most text columns are of this sort, and only their distinct cells need a look."""
    column, category = table.column(name), _entry(table, name, "category")
    cells = column.distinct[1]
    if len(cells) <= _FEW_CELLS:
        if not any(table.spelled(name)[1]):
            return Guess(category, empty=True)
        missing = NOT_A_VALUE.union(category.missing or ())
        if not (words := [cell for cell in cells.to_pylist() if cell not in missing and cell.lower() != "nan"]):
            return Guess(category, markers_only=True)
        if are_booleans(words):
            return Guess(_entry(table, name, "boolean", levels=_boolean_levels(words)))
    if len(cells) < _SHORT_SCALE and not has_id_name(name):
        return Guess(category)
    return Guess(category, id_like=words_are_keys(name, cells, column.counts * ~among(cells, _ALWAYS_MISSING)))


def _guess_from_words(table: ReadTable, name: str, amounts: Amounts) -> Guess:
    assert amounts.words is not None
    column = table.column(name)
    (_, cells), rows = column.distinct, column.examples
    is_word, numeric = amounts.words[rows], ~np.isnan(amounts.values[rows])
    counts, filled = column.counts, is_word | numeric
    if filled.sum() <= 20 and are_booleans(written := cells.filter(from_numpy(filled)).to_pylist()):
        return Guess(_entry(table, name, "boolean", levels=_boolean_levels(written)))

    words = cells.filter(from_numpy(is_word))
    many, some = filled.sum() > MANY_LEVELS, words[:1000]
    if is_word.sum() > numeric.sum() and spell_dates(some).mean() > 0.7:
        dates = table.parsed_dates(name)
        unsettled = dates.either_order is not None or dates.either_century is not None
        if many or unsettled or dates.words is None or dates.words.mean() < 0.1:
            return Guess(_entry(table, name, "date", order=dates.order))
    if many and matches(some, _DURATION).mean() > 0.9:
        remedy = "Turn them into numbers, such as minutes, or leave the column out with --drop."
        doubt = BadInput(f"column {quoted(name)} holds times of day or durations.", remedy, public=True)
        return Guess(_entry(table, name, "number"), doubt=doubt)

    number = Guess(_entry(table, name, "number", unit=amounts.unit))  # To read it so names the first word.
    word_rows, number_rows = counts[is_word].sum(), counts[numeric].sum()
    if matches(some, ANY_NUMBER).all() or amounts.unit_rows > (word_rows + number_rows) / 3:
        return number  # The decimal mark or the currency is unclear.
    if word_rows > number_rows and (in_a_unit := _in_a_unit(table, name, words, int(word_rows))):
        return Guess(number.entry, doubt=in_a_unit)
    id_like = words_are_keys(name, cells, counts * ~among(cells, _ALWAYS_MISSING))
    coded = matches(some, CODE)
    plainly = coded.all() and word_rows >= 3 and (has_code_name(name) or numeric.sum() <= _FEW_LEVELS)
    if numeric.any() and (plainly or (coded.sum() >= 3 and word_rows >= number_rows / 200)):
        return Guess(_entry(table, name, "code"), id_like=id_like)
    if numeric.sum() <= is_word.sum() and number_rows < word_rows:
        return Guess(_entry(table, name, "category"), id_like=id_like)
    if numeric.sum() > min(_FEW_LEVELS, number_rows / 3) or word_rows < max(3, number_rows / 20):
        return Guess(number.entry, id_like=id_like and has_id_name(name))
    return _guess_a_scale(table, name, amounts.words, int(numeric.sum()))


def _boolean_levels(cells: list[str]) -> dict[str, tuple[str, ...]] | None:
    """Name the two levels as the table does, so that a model's weights and exports speak of yes and no."""
    names = {truth: level_key(name) for truth, name in boolean_names(cells).items()}
    if len(names) < 2 or set(names.values()) == {"False", "True"}:
        return None
    return dict.fromkeys([names[False], names[True]], ())


def _guess_a_scale(table: ReadTable, name: str, words: Flags, numbers: int) -> Guess:
    """A few numbers and a word, as in 2, 4 and more, are categories. In a longer scale the word may mean missing."""
    place, cell = table.first(name, words)
    missing, category = table.missing_line(name, cell), _entry(table, name, "category")
    if numbers <= _SHORT_SCALE:
        note = f"Column {quoted(name)} is read as categories, since it holds {quoted(cell)} among its numbers."
        return Guess(category, note=f"{note} If that means missing, put this in a dictionary: `{missing}`")
    choices = {"If it means missing": missing, "If the cells are categories": table.line(name, kind="category")}
    cause = f"holds numbers, but also {quoted(cell)} at {place}."
    return Guess(category, doubt=unclear(name, cause, choices, "holds a word among its numbers", place))


def _in_a_unit(table: ReadTable, name: str, words: Strings, rows: int) -> BadInput | None:
    """Stop at cells such as 5 kg, if they vary as measurements do, and unlike 1st, 2nd and 3rd."""
    some = words[:1000]
    measured = matches(some, _MEASURED)
    if measured.sum() <= min(MANY_LEVELS, max(4, rows / 2)) or measured.mean() <= 0.5:
        return None
    units = pc.extract_regex(some.filter(from_numpy(measured)), _MEASURED).field("unit").to_pylist()
    if len(set(units)) > 3:
        return None
    codes, cells = table.column(name).distinct
    place, cell = table.first(name, matches(cells, _MEASURED)[codes])
    choices = {
        "If they are amounts": table.line(name, unit=units[0]),
        "If categories": table.line(name, kind="category"),
    }
    return unclear(name, f"holds cells such as {quoted(cell)} at {place}.", choices, "holds numbers with a unit", place)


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
    return bool(_DATE_NAME.search(words_of(name))) or len(np.unique(values // 100)) > _FEW_LEVELS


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
    code, as_number = _entry(table, name, "code"), table.line(name, kind="number")
    if words_are_keys(name, cells, column.counts * filled):
        return Guess(code, id_like=True) if named or widest > 4 else _either(table, name, code, place, cell)
    if named or (padded is not None and (twins.any() or filled.sum() <= _FEW_LEVELS)):
        note = f"Column {quoted(name)} is read as codes, since the zeros of {quoted(cell)} may matter."
        return Guess(code, note=f"{note} If they are numbers, put this in a dictionary: `{as_number}`")
    return _either(table, name, code, place, cell)


def _either(table: ReadTable, name: str, code: Entry, place: str, cell: str) -> Guess:
    choices = {"If the cells are codes": table.line(name, kind="code"), "If numbers": table.line(name, kind="number")}
    cause = f"holds {quoted(cell)} at {place}, whose zeros may matter."
    return Guess(code, doubt=unclear(name, cause, choices, "holds numbers whose zeros may matter", place))
