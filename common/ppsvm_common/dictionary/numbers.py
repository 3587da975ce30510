"""Read numbers, among them percentages, money and amounts in a declared unit."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.dictionary.entries import Entry
from ppsvm_common.dictionary.markers import NOT_A_VALUE
from ppsvm_common.tables.arrow import Strings, from_numpy, strings, to_numpy
from ppsvm_common.tables.column import EITHER_MARK, ParsedNumbers, RawColumn, matches

_CURRENCY = (
    r"(?:US|[A-Z]{1,2})?\p{Sc}|円|元|kr\.?|zł|Kč|Fr\.|Rs\.?|"
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|BRL|MXN|ZAR|HKD|SGD|KRW|TRY|RUB|ILS|AED"
)
_SAME_UNIT = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "Fr.": "CHF"}
_WITH_POINTS = ("USD", "GBP")  # Amounts in these are written 1,234.50.
_SPACE, _SIGN = r"[ \x{a0}\x{202f}]*", r"[-+(\x{2212}]?"
_PLAIN = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_MARKERS = strings(sorted(NOT_A_VALUE))


@dataclass(frozen=True)
class Amounts(ParsedNumbers):
    unit: str | None = None  # What is written beside the numbers, if anything is.
    bare: Flags | None = None  # Then, the numbers that lack it.
    unit_rows: int = 0  # And how many cells have it, whether or not they could be read.


def read_numbers(column: RawColumn, entry: Entry) -> Amounts:
    """A percentage is the number as it is written: 13.5% is 13.5."""
    markers = strings(sorted(NOT_A_VALUE.union(entry.missing))) if entry.missing else _MARKERS
    parsed = column.parse(markers)
    amounts = Amounts(**vars(parsed))
    if parsed.words is not None and matches(column.distinct[1], "[0-9]").any():
        amounts = _without_units(column, markers, entry.unit) or amounts
    if codes := missing_numbers(entry.missing):
        return replace(
            amounts,
            values=np.where(np.isin(amounts.values, as_stored(column, np.array(codes))), np.nan, amounts.values),
        )
    return amounts


def as_stored(column: RawColumn, numbers: Floats) -> Floats:
    """Round a dictionary's numbers as the column's are, so that 99.9 is still 99.9 among 32-bit floats."""
    return np.clip(numbers, -1e38, 1e38).astype(np.float32).astype(float) if column.dtype == "float32" else numbers


def missing_numbers(codes: tuple[str, ...] | None) -> list[float]:
    return [float(code) for code in codes or () if _PLAIN.fullmatch(code)]


def _without_units(column: RawColumn, markers: Strings, declared: str | None) -> Amounts | None:
    """Read the cells that have the declared unit, or else the commonest one. Those with another stay words."""
    codes, cells = column.distinct
    units = "|".join([*([_escaped(declared)] if declared else []), _CURRENCY, "%"])
    pattern = (
        f"^(?P<sign>{_SIGN}){_SPACE}(?P<before>{units})?{_SPACE}(?P<inner>{_SIGN})"
        r"(?P<digits>[.,]?[0-9](?:[0-9.,' \x{2019}\x{a0}\x{202f}]*[0-9])?|-)"
        rf"(?:[,.]-+)?(?P<close>\)?){_SPACE}(?P<after>{units})?(?P<end>[-)]?)$"
    )
    # Only a cell with a unit, or with an accountant's brackets or trailing minus, needs the slow pattern.
    fitting = matches(cells, rf"{units}|^\([0-9]+[.,]|[0-9]-$")
    if fitting.any():
        fitting &= matches(cells, pattern)
    if not fitting.any():
        return None
    parts = pc.extract_regex(cells.filter(from_numpy(fitting)), pattern)
    written = _joined(parts, "before", "after").dictionary_encode()
    names = np.array([_SAME_UNIT.get(name, name) for name in written.dictionary.to_pylist()])
    found = names[to_numpy(written.indices, np.int64)]
    tally = {name: int(column.counts[fitting][found == name].sum()) for name in set(names.tolist()) - {""}}
    unit = _SAME_UNIT.get(declared, declared) if declared else max(sorted(tally), key=tally.__getitem__, default=None)

    signs = _joined(parts, "sign", "inner", "close", "end")
    usable = np.isin(found, ["", unit or ""]) & matches(signs, r"^(?:[-+\x{2212}]?|\(\))$")
    fitting[fitting] = usable
    # Accountants write zero as a dash.
    digits = pc.replace_substring_regex(parts.field("digits").filter(from_numpy(usable)), "^-$", "0")
    bare = pc.replace_with_mask(cells, from_numpy(fitting), digits)
    by_row = pa.DictionaryArray.from_arrays(from_numpy(codes), bare)
    parsed = RawColumn(by_row, _decimal_mark(column, unit, digits), declared=column.declared).parse(markers)
    negative = np.zeros(len(cells), bool)
    negative[fitting] = matches(signs, r"[-(\x{2212}]")[usable]
    values = np.where(negative.take(codes), -parsed.values, parsed.values)
    shown = unit if unit in tally else None
    lacking = ~fitting.take(codes) & ~np.isnan(values)
    return Amounts(values, parsed.words, True, parsed.mark, shown, lacking, tally.get(unit or "", 0))


def _decimal_mark(column: RawColumn, unit: str | None, digits: Strings) -> str | None:
    """Prices have no thousandths, so $5,000 is five thousand although nothing else shows the decimal mark."""
    if column.decimal in (".", ",") or unit is None or not matches(strings([unit]), f"^(?:{_CURRENCY})$")[0]:
        return column.decimal
    return "." if unit in _WITH_POINTS or not matches(digits, r"\.").any() else EITHER_MARK


def _joined(parts: Strings, *groups: str) -> Strings:
    return pc.binary_join_element_wise(*map(parts.field, groups), strings([""])[0])


def _escaped(text: str) -> str:
    return "".join(f"\\x{{{ord(char):x}}}" for char in text)
