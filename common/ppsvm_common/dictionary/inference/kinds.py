"""Infer the kind of each column that the dictionary leaves open, and stop where cells could mean two things."""

import math

import numpy as np
import pyarrow.compute as pc

from ppsvm_common.arrays import Flags
from ppsvm_common.dictionary.booleans import are_booleans, boolean_names
from ppsvm_common.dictionary.dates import spell_dates
from ppsvm_common.dictionary.entries import NO_DICTIONARY, Entry
from ppsvm_common.dictionary.inference.guess import Guess, inferred
from ppsvm_common.dictionary.inference.keys import (
    FEW_LEVELS,
    MANY_LEVELS,
    has_code_name,
    has_id_name,
    words_are_keys,
)
from ppsvm_common.dictionary.inference.numeric import guess_from_numbers
from ppsvm_common.dictionary.lines import unclear
from ppsvm_common.dictionary.markers import ALWAYS_MISSING, NOT_A_VALUE
from ppsvm_common.dictionary.numbers import Amounts
from ppsvm_common.dictionary.reading import CODE, ReadTable
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import ANY_NUMBER, is_number, level_key
from ppsvm_common.tables.arrow import Strings, from_numpy, strings
from ppsvm_common.tables.column import among, matches
from ppsvm_common.text import quoted

_MEASURED = r"^[-+]?[0-9][0-9.,' \x{a0}\x{202f}]*?\s*(?P<unit>[°µ]?[A-Za-z][A-Za-z/²]{0,7})$"  # 5 kg
_CLOCK = r"[0-9]{1,3}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_DURATION = f"^(-?[0-9]+ (days?|[a-z]*seconds)(,? [+]?{_CLOCK})?|{_CLOCK})$"  # As pandas, numpy and Python write one.
_SAMPLE = 3000  # Rows.
_FEW_CELLS, _SHORT_SCALE = 100, 5
_ALWAYS_MISSING = strings(sorted(ALWAYS_MISSING))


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
    with np.errstate(invalid="ignore"):  # An infinite cell is refused later, by its place.
        return guess_from_numbers(table, name, amounts)


def label_entry(table: ReadTable, name: str) -> Entry:
    """A label keeps the user's spellings. Its kind only decides whether a word such as UNK is missing."""
    amounts = table.amounts(name)
    numeric = amounts.words is None and not np.isnan(amounts.values).all()
    return inferred(table, name, "number" if numeric else "category")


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
        return Guess(inferred(table, name, "date", order=table.parsed_dates(name).order))
    return (
        Guess(inferred(table, name, "category"), id_like=True)
        if found.id_like and found.entry.kind == "category"
        else None
    )


def _guess_without_digits(table: ReadTable, name: str) -> Guess:
    """Most text columns are of this sort, and only their distinct cells need a look."""
    column, category = table.column(name), inferred(table, name, "category")
    cells = column.distinct[1]
    if len(cells) <= _FEW_CELLS:
        if not any(table.spelled(name)[1]):
            return Guess(category, empty=True)
        missing = NOT_A_VALUE.union(category.missing or ())
        if not (words := [cell for cell in cells.to_pylist() if cell not in missing and cell.lower() != "nan"]):
            return Guess(category, markers_only=True)
        if are_booleans(words):
            return Guess(inferred(table, name, "boolean", levels=_boolean_levels(words)))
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
        return Guess(inferred(table, name, "boolean", levels=_boolean_levels(written)))

    words = cells.filter(from_numpy(is_word))
    many, some = filled.sum() > MANY_LEVELS, words[:1000]
    if is_word.sum() > numeric.sum() and spell_dates(some).mean() > 0.7:
        dates = table.parsed_dates(name)
        unsettled = dates.either_order is not None or dates.either_century is not None
        if many or unsettled or dates.words is None or dates.words.mean() < 0.1:
            return Guess(inferred(table, name, "date", order=dates.order))
    if many and matches(some, _DURATION).mean() > 0.9:
        remedy = "Turn them into numbers, such as minutes, or leave the column out with --drop."
        doubt = BadInput(f"column {quoted(name)} holds times of day or durations.", remedy, public=True)
        return Guess(inferred(table, name, "number"), doubt=doubt)

    number = Guess(inferred(table, name, "number", unit=amounts.unit))  # To read it so names the first word.
    word_rows, number_rows = counts[is_word].sum(), counts[numeric].sum()
    if matches(some, ANY_NUMBER).all() or amounts.unit_rows > (word_rows + number_rows) / 3:
        return number  # The decimal mark or the currency is unclear.
    if word_rows > number_rows and (in_a_unit := _in_a_unit(table, name, words)):
        return in_a_unit
    id_like = words_are_keys(name, cells, counts * ~among(cells, _ALWAYS_MISSING))
    coded = matches(some, CODE)
    plainly = coded.all() and word_rows >= 3 and (has_code_name(name) or numeric.sum() <= FEW_LEVELS)
    if numeric.any() and (plainly or (coded.sum() >= 3 and word_rows >= number_rows / 200)):
        return Guess(inferred(table, name, "code"), id_like=id_like)
    if numeric.sum() <= is_word.sum() and number_rows < word_rows:
        return Guess(inferred(table, name, "category"), id_like=id_like)
    if numeric.sum() > min(FEW_LEVELS, number_rows / 3) or word_rows < max(3, number_rows / 20):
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
    missing, category = table.missing_line(name, *table.words(name)), inferred(table, name, "category")
    if numbers <= _SHORT_SCALE:
        note = f"Column {quoted(name)} is read as categories, since it holds {quoted(cell)} among its numbers."
        return Guess(category, note=f"{note} If that means missing, put this in a dictionary: `{missing}`")
    choices = {"If it means missing": missing, "If the cells are categories": table.line(name, kind="category")}
    cause = f"holds numbers, but also {quoted(cell)} at {place}."
    return Guess(category, doubt=unclear(name, cause, choices, "holds a word among its numbers", place))


def _in_a_unit(table: ReadTable, name: str, words: Strings) -> Guess | None:
    """Stop at cells such as 5 kg, if they vary as measurements do, and unlike 1st, 2nd and 3rd."""
    some = words[:1000]
    measured = matches(some, _MEASURED)
    if measured.sum() < 7 or measured.mean() <= 0.5:
        return None
    units = pc.extract_regex(some.filter(from_numpy(measured)), _MEASURED).field("unit").to_pylist()
    if len(set(units)) > (3 if max(map(len, units)) > 1 else 1):  # As in the stages 1a, 1b and 2a.
        return None
    codes, cells = table.column(name).distinct
    place, cell = table.first(name, matches(cells, _MEASURED)[codes])
    choices = {
        "If they are amounts": table.line(name, unit=units[0]),
        "If categories": table.line(name, kind="category"),
    }
    doubt = unclear(
        name, f"holds cells such as {quoted(cell)} at {place}.", choices, "holds numbers with a unit", place
    )
    return Guess(inferred(table, name, "number", unit=units[0]), doubt=doubt)
