"""Raw columns in an ONNX graph, read as `ReadTable` reads them. Every value has one row for each of the table's."""

import functools
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from ppsvm.export.graph import Graph
from ppsvm.export.inputs import GraphInputs
from ppsvm.export.spellings import CODE_AMONG_NUMBERS, NUMBER, Spellings, any_of
from ppsvm_common.dictionary.cohort import wanted_levels
from ppsvm_common.dictionary.dates import missing_dates
from ppsvm_common.dictionary.entries import Derived, Entry, as_number
from ppsvm_common.dictionary.numbers import missing_numbers
from ppsvm_common.spelling import column_key
from ppsvm_common.tables.table import LARGEST_NUMBER
from ppsvm_common.text import quoted

_COMPARISONS = {"above": "Greater", "at_least": "GreaterOrEqual", "below": "Less", "at_most": "LessOrEqual"}
_NAN, _ROWS, _ACROSS = np.array(np.nan), np.array([-1]), np.array([1])
_LAST_DAY = 2_932_897.0  # The end of the year 9999.
_MONTH_STARTS = np.arange("1900-01", "2100-01", dtype="M8[M]").astype("M8[D]").astype(float)


class GraphColumns:
    def __init__(self, graph: Graph, inputs: GraphInputs) -> None:
        self._graph, self._inputs, self._apply = graph, inputs, graph.apply
        self._cells = {
            column_key(name): graph.input(name, TensorProto.STRING if form == "text" else TensorProto.DOUBLE)
            for name, form in inputs.forms.items()
        }
        self.numbers = functools.cache(self._numbers)

    def cells(self, name: str) -> str:
        return self._cells[column_key(name)]

    def levels(self, name: str, levels: Sequence[str], *, loosely: bool = False) -> str:
        """Return a column of flags for each level."""
        entry, apply = self._inputs.entry(name), self._apply
        if self._inputs.form(name) != "text":
            values = [(missing_numbers((level,)) or [np.nan])[0] for level in levels]
            return apply("Equal", self.numbers(name), np.array(values))
        if isinstance(entry, Derived) and entry.bins:
            return apply("Gather", np.equal.outer([*entry.bin_names, ""], levels), self._bins(entry))
        if isinstance(entry, Derived):
            return self._prefixes(entry, levels, loosely)
        spellings = Spellings(entry)
        # Patterns need a later opset, which a model of plain categories and booleans does without.
        if not loosely and (entry.kind == "boolean" or not entry.levels):
            return self._looked_up(name, [spellings.likely(level) for level in levels])
        patterns = [spellings.pattern(level, loosely=loosely) for level in levels]
        return self._and_not(self._matches(name, *patterns), self._matches(name, spellings.missing()))

    def in_cohort(self) -> str:
        apply, met = self._apply, []
        for name, condition in self._inputs.cohort.items():
            for key, operator in _COMPARISONS.items():
                if (bound := getattr(condition, key)) is not None:
                    met.append(apply(operator, self.numbers(name, among_codes=True), np.array(as_number(bound))))
            if condition.one_of is not None:
                met.append(self._holds_one_of(name, condition.one_of))
            if condition.none_of is not None:
                met.append(apply("Not", self._holds_one_of(name, condition.none_of)))
            if condition.present is not None:
                met.append(apply("Xor", self._missing(name), np.array(condition.present)))
        return apply("Reshape", functools.reduce(functools.partial(apply, "And"), met), _ROWS)

    def _numbers(self, name: str, *, among_codes: bool = False) -> str:
        entry, form = self._inputs.entry(name), self._inputs.form(name)
        if isinstance(entry, Derived):
            return self._derived(entry)
        values = self._parsed(name, among_codes) if form == "text" else self.cells(name)
        codes = missing_numbers(entry.missing)
        if form == "date":
            values = self._days(name, self._blanked(values, [code for code in codes if abs(code) > _LAST_DAY]))
            codes = missing_dates(entry).tolist()
        return self._blanked(values, codes)

    def _derived(self, entry: Derived) -> str:
        apply, sources = self._apply, [self.numbers(source) for source in entry.sources]
        if entry.log:
            values = apply("Log", apply("Add", *sources, np.array(entry.plus or 0.0)))
        else:
            values = apply("Div" if entry.ratio else "Sub", *(sources[::-1] if entry.days else sources))
        return apply("Where", apply("Greater", apply("Abs", values), np.array(LARGEST_NUMBER)), _NAN, values)

    def _bins(self, entry: Derived) -> str:
        """Return each row's bin, or one past the last for a missing cell."""
        assert entry.bins and entry.edges
        apply, values = self._apply, self.numbers(entry.bins, among_codes=True)
        passed = self._count(apply("GreaterOrEqual", values, np.array(list(map(as_number, entry.edges)))))
        return apply("Reshape", apply("Where", apply("IsNaN", values), np.array(len(entry.edges) + 1), passed), _ROWS)

    def _prefixes(self, entry: Derived, levels: Sequence[str], loosely: bool) -> str:
        """The prefix is that of the source's level. For a cell that the source does not list, that is the cell."""
        assert entry.prefix
        apply, name, own = self._apply, entry.prefix, Spellings(entry, entry.length)
        codes = self._as_codes(name)
        source = Spellings(codes)
        found = self._matches(name, *(own.pattern(level, loosely=loosely) for level in levels))
        found = self._and_not(found, self._matches(name, own.missing()))
        if listed := codes.level_names:
            held = self._matches(name, *map(source.pattern, listed))
            fold = entry.loose_key if loosely else str
            gives = np.equal.outer([fold(own.spell(each[: entry.length])) for each in listed], list(map(fold, levels)))
            mapped = apply("MatMul", apply("Cast", held, to=TensorProto.DOUBLE), gives.astype(float))
            found = apply("Or", self._and_not(found, self._any(held)), apply("Greater", mapped, np.array(0.0)))
        return self._and_not(found, self._matches(name, source.missing()))

    def _holds_one_of(self, name: str, cells: tuple[str, ...]) -> str:
        entry = self._inputs.entry(name)
        wanted = wanted_levels(entry, cells)
        levels = [*(level for level in entry.level_names if entry.loose_key(level) in wanted), *wanted.values()]
        if not levels:
            return self._apply("And", self._missing(name), np.array(False))
        return self._any(self.levels(name, list(dict.fromkeys(levels)), loosely=True))

    def _missing(self, name: str) -> str:
        entry, apply = self._inputs.entry(name), self._apply
        if isinstance(entry, Derived) and entry.bins:
            return apply("IsNaN", self.numbers(entry.bins, among_codes=True))
        if isinstance(entry, Derived) and entry.prefix:
            patterns = Spellings(entry, entry.length).missing(), Spellings(self._as_codes(entry.prefix)).missing()
            return self._matches(entry.prefix, any_of(patterns))
        if self._inputs.form(name) != "text" or entry.kind == "number":
            return apply("IsNaN", self.numbers(name))
        return self._matches(name, Spellings(entry).missing())

    def _parsed(self, name: str, among_codes: bool) -> str:
        """Read text as numbers. Cast would take 63,5 for 63, so such a cell becomes one at which it stops."""
        apply, missing = self._apply, Spellings(self._inputs.entry(name)).missing(among_numbers=True)
        blank = self._matches(name, any_of([missing, CODE_AMONG_NUMBERS]) if among_codes else missing)
        plain = apply("Where", self._matches(name, NUMBER), self.cells(name), np.array("", object))
        fault = f"column {quoted(name)} holds a cell that is not a plain number"
        return self._graph.apply_or_stop(
            fault, "Cast", apply("Where", blank, np.array("NaN", object), plain), to=TensorProto.DOUBLE
        )

    def _days(self, name: str, values: str) -> str:
        """Take days, or a number such as 20240131. Any other that is no date, such as seconds, stops the run."""
        apply = self._apply
        year = apply("Floor", apply("Div", values, np.array(1e4)))
        month_and_day = apply("Sub", values, apply("Mul", year, np.array(1e4)))
        month = apply("Floor", apply("Div", month_and_day, np.array(100.0)))
        day = apply("Sub", month_and_day, apply("Mul", month, np.array(100.0)))
        at = apply("Add", apply("Mul", year, np.array(12.0)), apply("Sub", month, np.array(1900 * 12 + 1.0)))
        for part, low, high in (year, 1900.0, 2099.0), (month, 1.0, 12.0), (day, 1.0, 31.0):
            outside = apply("Or", apply("Less", part, np.array(low)), apply("Greater", part, np.array(high)))
            at = apply("Where", outside, np.array(float(len(_MONTH_STARTS))), at)
        packed = apply("Greater", apply("Abs", values), np.array(_LAST_DAY))
        at = apply("Cast", apply("Where", packed, at, np.array(0.0)), to=TensorProto.INT64)
        fault = f"column {quoted(name)} holds a date that is not in days since 1970-01-01"
        starts = self._graph.apply_or_stop(fault, "Gather", _MONTH_STARTS - 1, at)
        return apply("Where", packed, apply("Add", starts, day), values)

    def _looked_up(self, name: str, spellings: list[list[str]]) -> str:
        """Unique numbers texts as they first appear, so with the spellings in front it finds each cell among them."""
        apply, known = self._apply, np.array([cell for cells in spellings for cell in cells], object)
        _, places = self._graph.unique(apply("Concat", known, apply("Reshape", self.cells(name), _ROWS), axis=0))
        places = apply("Slice", places, np.array([len(known)]), np.array([np.iinfo(np.int64).max]))
        owners = np.repeat([*range(len(spellings)), -1], [*map(len, spellings), 1])
        levels = apply("Gather", owners, apply("Min", places, np.array(len(known))))
        return apply("Equal", apply("Unsqueeze", levels, _ACROSS), np.arange(len(spellings)))

    def _matches(self, name: str, *patterns: str) -> str:
        """Return a column of flags for each pattern. Only the distinct cells are matched."""
        distinct, places = self._graph.unique(self.cells(name))
        distinct = self._apply("Unsqueeze", distinct, _ACROSS)
        found = [self._apply("RegexFullMatch", distinct, pattern=pattern) for pattern in patterns]
        return self._apply("Gather", self._apply("Concat", *found, axis=1), places)

    def _as_codes(self, name: str) -> Entry:
        return self._inputs.entry(name).model_copy(update={"kind": "code"})

    def _blanked(self, values: str, codes: list[float]) -> str:
        if not codes:
            return values
        return self._apply("Where", self._any(self._apply("Equal", values, np.array(codes))), _NAN, values)

    def _count(self, flags: str) -> str:
        return self._apply("ReduceSum", self._apply("Cast", flags, to=TensorProto.INT64), _ACROSS)

    def _any(self, flags: str) -> str:
        return self._apply("Greater", self._count(flags), np.array(0))

    def _and_not(self, flags: str, unless: str) -> str:
        return self._apply("And", flags, self._apply("Not", unless))
