"""Which spellings of a name, a label, a number or a missing cell mean the same."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "\\N"]
)
# Among words, each of these can be a real category.
MISSING_AMONG_NUMBERS = MISSING | {"None", "none", "na", "Na", "Null", "missing", ".", "-", "--", "\u2013", "\u2014"}


def _number_pattern(decimal: str, group: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{group}' \u2019\u00a0\u202f][0-9]{{3}})+"
    return f"^[-+\u2212]?(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


POINT_NUMBER = _number_pattern(".", ",")  # 1,234.5
COMMA_NUMBER = _number_pattern(",", ".")  # 1.234,5
ANY_NUMBER = f"{POINT_NUMBER}|{COMMA_NUMBER}"
_NUMBER = re.compile(ANY_NUMBER)
# The numbers whose spellings are one level. That excludes 007 and 1E5, which are as likely to be codes.
_FOLDABLE = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+][0-9]{1,2})?")


def is_number(text: str) -> bool:
    return _NUMBER.match(text) is not None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that these cells show. 1,234 shows neither."""
    point, comma = re.compile(POINT_NUMBER), re.compile(COMMA_NUMBER)
    marks = set()
    for cell in cells:
        bare = cell.strip("%$€£ \u00a0")
        if ("." in bare or "," in bare) and (with_point := bool(point.match(bare))) != bool(comma.match(bare)):
            marks.add("." if with_point else ",")
    return marks


def tidy(text: str) -> str:
    """Give each accent one form, reduce spaces to single ones, and remove invisible marks."""
    if text.isascii():
        return " ".join(text.split())
    return " ".join(re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", text)).split())


def level_key(text: str) -> str:
    """Return the one spelling of a category's level: 1, 1.0 and +1 are the same, and case is kept."""
    text = tidy(text)
    if text in ("TRUE", "true", "FALSE", "false"):  # Each program has its own spelling.
        return text.title()
    if not _FOLDABLE.fullmatch(text):
        return text
    digits = format(Decimal(text), "f")
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def column_key(name: str) -> str:
    """Return the key by which headers match: `Blood Pressure` is `blood_pressure`."""
    if name.isascii() and " " not in name and name.isprintable():  # Most are, and a wide table asks for each often.
        return name.lower()
    return tidy(name).casefold().replace(" ", "_")


def words_of(name: str) -> str:
    """Split a name into words: `PatientID` and `patient_id` are both `patient id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def label_key(text: str) -> str:
    """Return the key by which labels match. It ignores case, spacing, a trailing dot and the spelling of a number."""
    text = tidy(text).lower()
    return level_key(text.rstrip(". ") or text).lower()


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Sort by value if all are numbers, otherwise as text."""
    ordered = sorted(labels)
    try:
        return sorted(ordered, key=Decimal)
    except ArithmeticError:
        return ordered


def cell_text(value: object) -> str:
    """Spell a typed value as a CSV file would hold it. Spreadsheets keep 7 as 7.0, so that is spelled 7."""
    if isinstance(value, float):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)
