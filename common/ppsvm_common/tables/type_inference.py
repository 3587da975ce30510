"""Guess what a column holds: measurements with a fault, categories, dates or identifiers."""

import re

import numpy as np

from ppsvm_common.arrays import Flags, Floats
from ppsvm_common.spelling import ANY_NUMBER, MISSING
from ppsvm_common.tables.column import RawColumn, matches

_CODE = "^[A-Z][^a-z]*[0-9]"  # V57, beside 250.01 in a column of diagnoses.
_AMOUNT = r"^[-+(]?(\p{Sc} ?)?[-+]?[0-9][0-9.,' \x{a0}\x{202f}]*(\p{Sc}|%|[°µ]?[A-Za-z/]{1,6})?[-)]?$"  # $5, 5%, 5 kg
_DATE = "^([0-9]{1,2}|[0-9]{4})[-/. ]([0-9]{1,2}|[A-Za-z]{3,9})[-/. ][0-9]{1,4}([T ].*)?$"
_CLOCK = r"[0-9]{1,3}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_DURATION = f"^(-?[0-9]+ (days?|[a-z]*seconds)(,? [+]?{_CLOCK})?|{_CLOCK})$"  # As pandas, numpy and Python write one.
_FEW_LEVELS = 12
_MANY_LEVELS = 50
_FEW_ROWS = 10  # Fewer are all distinct by chance.

_SUBJECT = "(patient|subject|participant|person|customer|client|user|member|account|sample|record|case|encounter|row)"
_ID_NAME = re.compile(rf"id|uuid|guid|mrn|ssn|{_SUBJECT} ?(id|no|nr|nbr|num|number|key|code number)")
_KEY_NAME = re.compile("(.* )?(id|uid|uuid|guid|identifier|mrn|ssn|nbr)|id .*")  # Or a category's code: ward_id.
_COUNTER_NAME = re.compile(rf"unnamed \d+|index|idx|rownames|key|number|{_SUBJECT}|(.* )?(no|nr)")
_INDEX_NAME = re.compile("unnamed 0|index level 0")  # What pandas leaves in CSV and in Parquet files.
_TIME_NAME = re.compile(r"\b(time|timestamp|date|year|month|week|day|hour|minute|second|age)s?\b")


def holds_categories(column: RawColumn, words: Flags) -> bool:
    """Whether a column with these `words` is text, and not numbers of which some are written wrongly."""
    codes, cells = column.distinct
    counts = np.bincount(codes)
    is_word, is_number = np.zeros((2, len(cells)), bool)
    is_word[codes[words]] = True
    is_number[codes[~np.isnan(column.parsed.values)]] = True
    word_rows, number_rows = counts[is_word].sum(), counts[is_number].sum()

    if matches(cells, ANY_NUMBER)[is_word].all():  # Only the decimal mark is unclear.
        return False
    amounts = is_word & matches(cells, _AMOUNT)
    varied = amounts.sum() > min(_MANY_LEVELS, max(4, counts[amounts].sum() / 2))  # Unlike 1st, 2nd, 3rd.
    if varied and amounts.sum() > is_word.sum() / 2:
        return False
    mostly_words = is_number.sum() <= is_word.sum() and number_rows < word_rows
    some_codes = (is_word & matches(cells, _CODE)).sum() >= 3 and word_rows >= number_rows / 200
    # Such as 1, 2, 3, more.
    short_scale = is_number.sum() <= min(_FEW_LEVELS, number_rows / 3) and word_rows >= max(3, number_rows / 20)
    return bool(mostly_words or some_codes or short_scale)


def holds_dates(column: RawColumn) -> bool:
    """Whether the cells are dates, times or durations, and too many to serve as categories."""
    return len(column.distinct[1]) > _MANY_LEVELS and spells_dates(column)


def spells_dates(column: RawColumn) -> bool:
    return bool(matches(column.distinct[1], f"{_DATE}|{_DURATION}").mean() > 0.9)


def has_id_name(name: str) -> bool:
    return any(pattern.fullmatch(_words_of(name)) for pattern in (_ID_NAME, _KEY_NAME))


def holds_ids(name: str, column: RawColumn, *, leads_unnamed: bool) -> bool:
    """Whether a column names its rows. `leads_unnamed` marks the first column of a file without a header."""
    values, words = column.parsed.values, column.parsed.words
    if words is None:
        if (values[:100] > np.floor(values[:100])).any():  # Settles most measurements at once.
            return False
        values = values[np.isfinite(values)]
        if not len(values) or (values > np.floor(values)).any():
            return False
        if not has_id_name(name):
            return _counts_rows(_words_of(name), values, len(column), leads_unnamed)

    # Count them as text, since long ids collide as floats.
    codes, cells = column.distinct
    counts = np.bincount(codes)[[cell not in MISSING for cell in cells.to_pylist()]]
    mostly_distinct = len(counts) >= 0.9 * counts.sum()
    if words is None or has_id_name(name):
        return bool(_ID_NAME.fullmatch(_words_of(name)) or mostly_distinct or len(counts) > _MANY_LEVELS)
    if not mostly_distinct or counts.sum() < _FEW_ROWS:
        return False
    return holds_categories(column, words) and not holds_dates(column)


def _counts_rows(name: str, values: Floats, rows: int, leads_unnamed: bool) -> bool:
    """Whether whole numbers, under a name that does not say so, are an index or a serial number."""
    if _INDEX_NAME.fullmatch(name):
        return True
    if _COUNTER_NAME.fullmatch(name):
        return _distinct(values) >= 0.9 * len(values)
    if len(values) < _FEW_ROWS or _TIME_NAME.search(name) or values.max() >= 1e9:  # 1e9 on is a Unix time.
        return False
    if leads_unnamed and values.min() >= 10_000:
        return _distinct(values) >= 0.9 * len(values)
    return bool(np.ptp(values) + 1 == rows and _distinct(values) == rows)


def _distinct(values: Floats) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _words_of(name: str) -> str:
    """Split a name into words: `PatientID` and `patient_id` are both `patient id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
