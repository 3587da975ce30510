"""The cells that `dictionary.levels.speller` gives a level: as a list, or as a pattern for RE2."""

import itertools
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal

from ppsvm_common.dictionary.booleans import SPELLINGS, truth_of
from ppsvm_common.dictionary.entries import Entry
from ppsvm_common.dictionary.levels import speller
from ppsvm_common.dictionary.markers import ALWAYS_MISSING, NOT_A_VALUE
from ppsvm_common.dictionary.reading import CODE
from ppsvm_common.spelling import level_key

_SPACES = "\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_MARGIN = f"[{_SPACES}\ufeff\u200b]*"
_ANYTHING, _NOTHING = "(?s:.*)", r"[^\s\S]"
NUMBER = rf"{_MARGIN}[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?{_MARGIN}"
CODE_AMONG_NUMBERS = f"{_MARGIN}{CODE.removeprefix('^')}{_ANYTHING}"
_CASES: tuple[Callable[[str], str], ...] = str, str.lower, str.upper, str.title, str.capitalize
_FORMS = "{}", "{}.", "{}.0", "{}.00", "{}0", "+{}"


class Spellings:
    """Of one column. With a `length`, its levels are prefixes, and a pattern matches any cell that starts so."""

    def __init__(self, entry: Entry, length: int | None = None) -> None:
        self._entry, self._length, self.spell = entry, length, speller(entry)
        self._clashes = Counter(
            key for key, _ in {(entry.loose_key(cell), level) for cell, level in entry.level_of_spelling().items()}
        )

    def known(self, level: str) -> list[str]:
        """The level itself, the dictionary's other spellings, and for a boolean the usual ones."""
        entry = self._entry
        usual = SPELLINGS[bool(truth_of(level))] if entry.kind == "boolean" else []
        cells = dict.fromkeys([level, *(entry.levels or {}).get(level, ()), *usual])
        return [cell for cell in cells if self.spell(cell) == level]

    def likely(self, level: str) -> list[str]:
        """Those of `known` as programs write them: in another case or form of a number, or beside a space."""
        written = itertools.product(self.known(level), _CASES, _FORMS)
        cells = dict.fromkeys(form.format(case(cell)) for cell, case, form in written)
        cells |= dict.fromkeys(unicodedata.normalize("NFD", cell) for cell in list(cells))
        return [each for cell in cells if self.spell(cell) == level for each in (cell, f" {cell}", f"{cell} ")]

    def pattern(self, level: str, *, loosely: bool = False) -> str:
        """Match the cells of a level, and perhaps missing ones. `loosely` overlooks case even in an unlisted level."""
        entry, options = self._entry, []
        for cell in self.known(level):
            key = entry.loose_key(cell)
            if not (loosely or entry.kind == "boolean" or entry.levels) or self._clashes[key] > 1:
                options.append(self._exactly(cell))
            elif entry.kind == "code":
                options.append(f"(?i:{self._exactly(cell)})")
            else:
                options.append(f"(?i:{self._exactly(key)}|{self._exactly(cell)})[.{_SPACES}]*")
        return any_of(options)

    def missing(self, *, among_numbers: bool = False) -> str:
        codes = self._entry.missing or ()
        if among_numbers:
            return any_of(map(_literal, sorted(NOT_A_VALUE.union(codes))))
        markers = NOT_A_VALUE if self._entry.kind in ("number", "date", "boolean") else ALWAYS_MISSING
        written = [self._written(cell) for cell in sorted(markers) if not self.spell(cell)]
        return any_of([*written, *map(self._exactly, codes)])

    def _exactly(self, cell: str) -> str:
        """Match the cells that have this one's `Entry.key`."""
        key = self._entry.key(cell)
        if self._entry.kind == "code":
            return self._written(key)
        if key in ("True", "False"):
            return f"(?:{key}|{key.upper()}|{key.lower()})"
        size = key.removeprefix("-")
        if level_key(f"+{size}") != size:
            return _literal(key)
        # The other spellings of a number: 5.0, +5, .50 and, as R writes it, 1e+05.
        sign = "[-+]?" if size == "0" else r"\+?" if size == key else "-"
        digits, _, power = format(Decimal(size).normalize(), "e").partition("e")
        return f"{sign}(?:{_with_zeros(size)}|{_with_zeros(digits)}[eE][{power[0]}]0?{power[1:]})"

    def _written(self, cell: str) -> str:
        if self._length is None:
            return _literal(cell)
        if len(cell) >= self._length:
            # An accent that follows would make the last letter another one.
            return f"{_literal(cell)}(?:[^\u0300-\u036f]{_ANYTHING})?" if len(cell) == self._length else _NOTHING
        # A prefix that ends in a space is read without it.
        return _literal(cell) + (f"(?:[{_SPACES}]{_ANYTHING})?" if cell and len(cell) + 1 == self._length else "")


def any_of(patterns: Iterable[str]) -> str:
    """Match any of these between margins. Of none, match nothing."""
    return f"{_MARGIN}(?:{'|'.join(patterns) or _NOTHING}){_MARGIN}"


def _with_zeros(number: str) -> str:
    if number == "0":
        return r"(?:0(?:\.0*)?|\.0+)"
    if "." not in number:
        return rf"{number}(?:\.0*)?"
    return f"{'0?' if number.startswith('0.') else ''}{re.escape(number.removeprefix('0'))}0*"


def _literal(text: str) -> str:
    return "".join(map(_character, text))


def _character(char: str) -> str:
    """Match any run of spaces for one, and either form of an accent."""
    if char == " ":
        return f"[{_SPACES}]+"
    if char.isascii():
        return f"\\{char}" if char in string.punctuation else char
    apart = unicodedata.normalize("NFD", char)
    return char if apart == char else f"(?:{char}|{_literal(apart)})"
