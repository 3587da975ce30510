"""The words for a missing cell that need no entry in a dictionary."""

import string
from collections.abc import Iterable

from ppsvm_common.spelling import MISSING, MISSING_AMONG_NUMBERS


def _in_any_case(words: Iterable[str]) -> set[str]:
    return {spell(word) for word in words for spell in (str.lower, str.upper, str.title, str.capitalize)}


_R = ["NA_real_", "NA_integer_", "NA_character_"]
_STATA_AND_SAS = [".", "._", *(f".{letter}" for letter in string.ascii_letters)]
_SPSS = ["#NULL!", "SYSMIS", "$SYSMIS"]
_SPREADSHEETS = [
    *("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!", "#NA", "#N/D", "#NV"),
    *("#WERT!", "#ZAHL!", "#BEZUG!", "#VALEUR!", "#NOMBRE!", "#NOM?", "#¡DIV/0!", "#¡VALOR!"),
    *(f"Err:{code}" for code in range(501, 534)),
]
_DATABASES = ["(null)", "[NULL]", "<null>", "0000-00-00", "0000-00-00 00:00:00", "-nan", "-1.#IND", "1.#QNAN"]

# What programs write. These are missing in every column.
ALWAYS_MISSING = frozenset([*MISSING, *_R, *_STATA_AND_SAS, *_SPSS, *_SPREADSHEETS, *_DATABASES])
# What people write. Among words these are levels, and as a label they could be a class.
UNKNOWN = frozenset(
    _in_any_case(
        [
            *("unk", "unknown", "not known", "missing", "na", "n/a", "null", "no data", "not available"),
            *("not recorded", "not reported", "not measured", "not done", "don't know", "don\u2019t know"),
        ]
    )
)
# Among numbers, dates and booleans, no such word can be a value.
NOT_A_VALUE = (
    ALWAYS_MISSING
    | UNKNOWN
    | MISSING_AMONG_NUMBERS
    | _in_any_case(["none", "not applicable", "refused", "dk", "n.a", "??", "???", "---", "..", "..."])
)
