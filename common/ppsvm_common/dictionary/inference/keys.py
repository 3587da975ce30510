"""Tell the columns that name their rows, and free text. A model could only learn them by heart."""

import re

import numpy as np

from ppsvm_common import limits
from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_common.spelling import words_of
from ppsvm_common.tables.arrow import Strings
from ppsvm_common.tables.column import RawColumn, matches

FEW_LEVELS, MANY_LEVELS = 12, 50
_FEW_ROWS = 10  # Fewer are all distinct by chance.

_SUBJECT = "(patient|subject|participant|person|customer|client|user|member|account|sample|record|case|encounter|row)"
_ID_NAME = re.compile(rf"id|uuid|guid|mrn|ssn|seqn|{_SUBJECT} ?(id|no|nr|nbr|num|number|key|code number)")
# Or a category's code, as ward_id is.
_KEY_NAME = re.compile(
    "(.* )?(uid|uuid|guid|identifier|mrn|ssn|nbr)|(.* )?id( .*)?|"
    "(.* )?(phone|telephone|tel|mobile|fax|iban|barcode|passport)( (no|nr|num|number))?"
)
_COUNTER_NAME = re.compile(rf"unnamed \d+|index|idx|rownames|key|number|{_SUBJECT}|(.* )?(no|nr|key|serial|ref)")
_INDEX_NAME = re.compile("unnamed 0|index level 0")  # What pandas leaves in CSV and in Parquet files.
_JOINED_ID_NAME = re.compile(r"(?!.*(lip|ac|pa|val|flu|o|hybr|hum|liqu|sol|gr|b|m)id$).*id")  # As stayid, not lipid.
_CODE_NAME = re.compile(r"\b(code|zip|zipcode|postal|postcode|plz|fips|dx|diag|diagnosis|icd|cpt|ndc|drg|naics)\d*\b")
# A table may be sorted by one of these.
_MEASURE_NAME = re.compile(
    r"\b(time|timestamp|date|year|month|week|day|hour|minute|second|age|amount|price|income|salary|cost|value|"
    r"revenue|sales|population|count|total|score|size|area|volume|weight|balance|distance|duration)s?\b"
)


def has_id_name(name: str) -> bool:
    return any(pattern.fullmatch(words_of(name)) for pattern in (_ID_NAME, _KEY_NAME))


def has_code_name(name: str) -> bool:
    return bool(_CODE_NAME.search(words_of(name)))


def numbers_are_keys(name: str, column: RawColumn, values: Floats, *, leads_unnamed: bool) -> bool:
    """`leads_unnamed` marks the first column of a file without a header."""
    if (values[:100] > np.floor(values[:100])).any():  # Settles most measurements at once.
        return False
    words = words_of(name)
    if _ID_NAME.fullmatch(words) and not (values > np.floor(values)).any():
        return True
    named = has_id_name(name) or re.fullmatch(_SUBJECT, words) or words.endswith("id") or _INDEX_NAME.fullmatch(words)
    if not named and _distinct(values[:300]) < len(values[:300]) / 2:
        return False  # And this most counts.
    filled = np.isfinite(values)
    values = values[filled]
    if not len(values) or (values > np.floor(values)).any():
        return False
    if has_id_name(name):  # Counted as text, since long ids collide as floats.
        return _keys_by_name(name, column.counts[filled[column.examples]])
    if _INDEX_NAME.fullmatch(words):
        return True
    of_subjects = re.fullmatch(_SUBJECT, words) or _JOINED_ID_NAME.fullmatch(words)  # Each may have several rows.
    if of_subjects and _distinct(values) > min(MANY_LEVELS, max(_FEW_ROWS, len(values) / 4)):
        return True
    if _COUNTER_NAME.fullmatch(words):
        return _distinct(values) >= 0.9 * len(values)
    if len(values) < _FEW_ROWS or _MEASURE_NAME.search(words) or _are_unix_times(values):
        return False
    if leads_unnamed and values.min() >= 10_000:
        return _distinct(values) >= 0.9 * len(values)
    return _distinct(values) >= 0.97 * len(values) and _are_serial(values)


def words_are_keys(name: str, cells: Strings, counts: Indices) -> bool:
    """Whether text is ids or free text. `counts` has the rows of each distinct cell, and 0 for a missing one."""
    used: Flags = counts > 0
    if has_id_name(name):
        return _keys_by_name(name, counts[used])
    levels, rows = int(used.sum()), int(counts.sum())
    if rows < _FEW_ROWS or levels < _FEW_ROWS - 1:
        return False
    if levels >= 0.9 * rows or levels > limits.MAX_LEVELS:
        return True
    # Remarks, as against long names of categories, are mostly written once.
    once = int((counts == 1).sum())
    if once <= max(20, levels / 2):
        return False
    return bool(once > rows / 2 or matches(cells[:1000], r"(\S+\s+){4}").mean() > 0.5)


def _keys_by_name(name: str, counts: Indices) -> bool:
    return bool(_ID_NAME.fullmatch(words_of(name)) or len(counts) >= 0.9 * counts.sum() or len(counts) > MANY_LEVELS)


def _are_serial(values: Floats) -> bool:
    """Whether whole numbers that nearly all differ were handed out, and not measured."""
    rows, span = len(values), np.ptp(values) + 1
    ties = rows - _distinct(values)
    if span == rows or rows * rows / 2 / span > 14 + 4 * ties:  # Measurements so dense would have far more ties.
        return True
    if rows < 2 * _FEW_ROWS:
        return False
    steps, low, high = np.diff(values), values.min(), values.max()
    # In order but for a few breaks, as after sorting by class, or all of ten digits or more, as telephone numbers are.
    breaks = min((steps < 0).sum(), (steps > 0).sum())
    return bool(
        low >= 0 and (breaks <= min(rows // 20, 10) or (low >= 1e9 and len(f"{low:.0f}") == len(f"{high:.0f}")))
    )


def _are_unix_times(values: Floats) -> bool:
    """From 2001 to 2030, in seconds, milliseconds, microseconds or nanoseconds."""
    return any(unit * 1e9 <= values.min() and values.max() < unit * 1.9e9 for unit in (1, 1e3, 1e6, 1e9))


def _distinct(values: Floats) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))
