"""Read dates as days since 1970-01-01. A time of day is a fraction, in UTC if it gives its offset from that."""

import contextlib
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.dictionary.entries import Entry
from ppsvm_common.dictionary.markers import NOT_A_VALUE
from ppsvm_common.tables.arrow import Strings, from_numpy, strings, to_numpy
from ppsvm_common.tables.column import RawColumn, among, matches
from ppsvm_common.tables.options import DateOrder

_MONTH_NAMES = [  # In English, German, French and Spanish.
    "jan january januar janv janvier ene enero",
    "feb february februar févr fév février febrero",
    "mar march mär mrz märz mars marzo",
    "apr april avr avril abr abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august août ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
]
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_MONTHS |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|[ ,:]+)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))? ?"
    r"(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?:z|utc|[a-z]{2,3}t)?(?:(?P<east>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_EITHER_ORDER = rf"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}"
_FORMS = [
    r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)[.日]?",
    _EITHER_ORDER,
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # Stricter, since 1.2.10 is a version.
    rf"{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
    rf"{_MONTH},?[-/ ](?P<year>\d{{4}})",
    rf"{_MONTH}-(?P<year>\d\d)",  # As Excel writes a month.
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    r"(?P<year>(?:19|20)\d\d)m(?P<month>\d\d?)",
    r"(?P<year>(?:19|20)\d\d)[- ]?(?P<month>q[1-4])",
    r"(?P<month>\d\d?)/(?P<year>(?:19|20)\d\d)",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
]
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
# The last is how C and Java write a time.
_PATTERNS = [
    f"^{_WEEKDAY}{form}$"
    for form in (*(form + _TIME for form in _FORMS), rf"{_MONTH} +{_DAY}{_TIME} (?P<year>\d{{4}})")
]
_ANY_FORM = re.sub(r"\?P<\w+>", "?:", f"(?i){'|'.join(_PATTERNS)}")
_MICROSECONDS = 86_400_000_000
# Without `first_year`, 29 is 2029 and 69 is 1969. A year between could be of either century.
_EITHER_CENTURY = range(30, 69)


@dataclass(frozen=True)
class Dates:
    values: Floats
    words: Flags | None = None  # The cells that are neither dates nor missing, if there are any.
    order: DateOrder | None = None  # Of day and month, where cells such as 13/01/2024 were read.
    either_order: Flags | None = None  # Those of the words that are dates, if only the order were known.
    either_century: Flags | None = None


def spell_dates(cells: Strings) -> Flags:
    """Mark the cells that have the form of a date."""
    # Compiling the whole pattern takes longer than reading most columns.
    return matches(cells, _ANY_FORM) if matches(cells, r"\d.*\d.*\d|-\d\d$").any() else np.zeros(len(cells), bool)


def read_dates(column: RawColumn, entry: Entry) -> Dates:
    markers = strings(sorted(NOT_A_VALUE.union(entry.missing or ())))
    dates = _read_iso(column.text, markers) or _read_distinct(column, markers, entry)
    if not entry.missing:
        return dates
    return replace(dates, values=np.where(np.isin(dates.values, missing_dates(entry)), np.nan, dates.values))


def missing_dates(entry: Entry) -> Floats:
    """A code such as 1900-01-01 is missing however the file spells it."""
    codes = read_dates(RawColumn(strings(entry.missing or [""])), entry.model_copy(update={"missing": None})).values
    return codes[~np.isnan(codes)]


def _read_iso(cells: Strings, markers: Strings) -> Dates | None:
    """`_read_distinct` gives the same result, but takes ten times as long where every row has its own time."""
    present = ~among(cells, markers)
    written = cells if present.all() else cells.filter(from_numpy(present))
    for zone in None, "UTC":
        with contextlib.suppress(pa.ArrowInvalid):
            written[:100].cast(pa.timestamp("us", zone))  # A failing cast is slow, and most fail early.
            values = np.full(len(cells), np.nan)
            values[present] = to_numpy(written.cast(pa.timestamp("us", zone)), np.int64) / _MICROSECONDS
            return Dates(values)
    return None


def _read_distinct(column: RawColumn, markers: Strings, entry: Entry) -> Dates:
    codes, cells = column.distinct
    left, lowered = ~among(cells, markers), pc.utf8_lower(cells)
    present, values, order = left.copy(), np.full(len(cells), np.nan), None
    either_order, either_century = np.zeros((2, len(cells)), bool)
    for pattern in _PATTERNS:
        if not left.any() or not (fitting := left & matches(lowered, pattern)).any():
            continue
        left &= ~fitting
        parts = pc.extract_regex(lowered.filter(from_numpy(fitting)), pattern)
        year, month, day = _whole(parts, "year"), _months(parts), _whole(parts, "day") if "<day>" in pattern else 1
        if _EITHER_ORDER in pattern:
            day, rows = np.asarray(day), column.counts[fitting]
            order = entry.order or _order_shown(rows[day > 12].sum(), rows[month > 12].sum())
            either_order[fitting] = (order is None) & (day != month) & (np.maximum(day, month) <= 12)
            turned = order == "mdy" if order else month > 12
            day, month = np.where(turned, month, day), np.where(turned, day, month)
        short = to_numpy(pc.binary_length(parts.field("year")), np.int64) == 2
        either_century[fitting] = short & (entry.first_year is None) & np.isin(year, _EITHER_CENTURY)
        first = entry.first_year or 1900 + _EITHER_CENTURY.stop
        values[fitting] = _days(np.where(short, first + (year - first) % 100, year), month, day, parts)
    values[either_order | either_century] = np.nan
    words = present & np.isnan(values)
    flags = [each[codes] if each.any() else None for each in (words, either_order, either_century)]
    return Dates(values[codes], flags[0], order, flags[1], flags[2])


def _order_shown(day_first: int, month_first: int) -> DateOrder | None:
    """It takes two rows, so that no one row decides what the others mean."""
    return None if max(day_first, month_first) < 2 else "dmy" if day_first >= month_first else "mdy"


def _days(year: Indices, month: Indices, day: Indices | int, parts: Any) -> Floats:
    """NaN for a day or a time that does not exist."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + np.timedelta64(1, "M")))
    hour, minute, second = _whole(parts, "hour"), _whole(parts, "minute"), _numbers(parts, "second")
    real = (month >= 1) & (month <= 12) & (day >= np.int64(1)) & (day <= end - start)
    real &= (hour < 24) & (minute < 60) & (second < 61)
    hour = np.where(matches(parts.field("half"), "."), hour % 12 + 12 * matches(parts.field("half"), "p"), hour)
    east = (60 * _whole(parts, "hours") + _whole(parts, "minutes")) * (1 - 2 * matches(parts.field("east"), "-"))
    minutes = ((start + day - 1) * 24 + hour) * 60 + minute - east
    return np.where(real, (minutes * 60_000_000 + np.rint(second * 1e6).astype(np.int64)) / _MICROSECONDS, np.nan)


def _months(parts: Any) -> Indices:
    named = parts.field("month").dictionary_encode()
    numbers = [int(name) if name.isdigit() else _MONTHS[name] for name in named.dictionary.to_pylist()]
    return np.asarray(np.array(numbers)[to_numpy(named.indices, np.int64)])


def _numbers(parts: Any, group: str) -> Floats:
    """A group that a cell lacks is 0."""
    return to_numpy(pc.utf8_lpad(parts.field(group), 1, "0"), np.float64)


def _whole(parts: Any, group: str) -> Indices:
    return _numbers(parts, group).astype(np.int64)
