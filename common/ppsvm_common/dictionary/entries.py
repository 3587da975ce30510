"""The data dictionary, and what one site adds to it. docs/tables.md describes the format."""

import datetime
import graphlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    PositiveInt,
    model_serializer,
    model_validator,
)

from ppsvm_common import limits
from ppsvm_common.arrays import Floats
from ppsvm_common.dictionary.booleans import truth_of
from ppsvm_common.schema import Schema
from ppsvm_common.spelling import cell_text, column_key, label_key, level_key, tidy
from ppsvm_common.tables.options import DateOrder
from ppsvm_common.text import quoted

# A code is a category whose zeros matter: 250.1 is not 250.10.
FeatureKind = Literal["number", "date", "category", "code", "boolean"]
Kind = FeatureKind | Literal["id", "ignored"]
EPOCH = datetime.date(1970, 1, 1)
_Numbers = TypeVar("_Numbers", float, Floats)


def _as_text(value: Any) -> Any:
    return cell_text(value).strip() if isinstance(value, str | int | float | datetime.date) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_levels(value: Any) -> Any:
    """Levels without other spellings may be a plain list."""
    return {str(_as_text(level)): () for level in value} if isinstance(value, list | tuple) else value


Cell = Annotated[str, BeforeValidator(_as_text)]
Cells = Annotated[tuple[Cell, ...], BeforeValidator(_as_list)]
Levels = Annotated[
    dict[Annotated[Cell, AfterValidator(tidy)], Cells],
    BeforeValidator(_as_levels),
    Field(min_length=1, max_length=limits.MAX_LEVELS),
]
Bound = float | datetime.date
Year = Annotated[int, Field(ge=1, le=9900)]


def as_number(bound: Bound) -> float:
    """A date is a number of days."""
    return float((bound - EPOCH).days) if isinstance(bound, datetime.date) else bound


def any_date(bounds: Iterable[object]) -> bool:
    return any(isinstance(bound, datetime.date) for bound in bounds)


class _Terse(Schema):
    """Written without what it leaves unsaid, so that a key which a later release adds changes no fingerprint."""

    @model_serializer(mode="wrap")
    def _without_blanks(self, write: Any) -> dict[str, Any]:
        return {key: value for key, value in write(self).items() if value is not None and value != {}}


class Entry(_Terse):
    """One column. Without a `kind`, that is inferred."""

    kind: Kind | None = None
    missing: Cells | None = None  # An empty list says that every number is a measurement, however far out.
    levels: Levels | None = Field(None, validation_alias=AliasChoices("levels", "classes"))  # With other spellings.
    range: tuple[Bound, Bound] | None = None
    unit: Annotated[str, Field(min_length=1, max_length=40)] | None = None
    order: DateOrder | None = None
    first_year: Year | None = None  # A year of two digits is one of the hundred from this one on.

    @model_validator(mode="before")
    @classmethod
    def _imply_kind(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("kind"):
            return fields
        return fields | {"kind": cls._implied_kind({key: value for key, value in fields.items() if value is not None})}

    @classmethod
    def _implied_kind(cls, fields: dict[str, Any]) -> Kind | None:
        ends = fields.get("range")
        if fields.keys() & {"order", "first_year"} or (isinstance(ends, list | tuple) and any(map(_is_date, ends))):
            return "date"
        if fields.keys() & {"levels", "classes"}:
            return "category"
        return "number" if fields.keys() & {"range", "unit"} else None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        kinds = {
            "levels": ("category", "code", "boolean"),
            "range": ("number", "date"),
            "unit": ("number",),
            "order": ("date",),
            "first_year": ("date",),
        }
        for key, fitting in kinds.items():
            if getattr(self, key) is not None and self.kind not in (*fitting, "ignored"):
                raise ValueError(f'{key} does not go with kind = "{self.kind}"')
        if self.range and not -1e30 <= self.ends[0] < self.ends[1] <= 1e30:
            raise ValueError("a range is [lowest, highest], within 1e30")
        if self.range and self.kind != "ignored" and any(_is_date(end) != (self.kind == "date") for end in self.range):
            raise ValueError("a range is two numbers or, for dates, such as [2010-01-01, 2024-12-31]")
        if self.kind == "boolean" and self.levels and sorted(map(str, map(truth_of, self.levels))) != ["False", "True"]:
            raise ValueError("a boolean's two levels are a spelling of false and one of true, such as no and yes")
        self.level_of_spelling()
        return self

    @property
    def ends(self) -> tuple[float, float]:
        assert self.range is not None
        return as_number(self.range[0]), as_number(self.range[1])

    @property
    def level_names(self) -> tuple[str, ...]:
        """Every level that the column can have, or none if the dictionary does not say."""
        if self.kind == "boolean":
            return tuple(sorted(self.levels or ("False", "True"), key=lambda name: bool(truth_of(name))))
        return tuple(self.levels or ())

    def key(self, cell: str) -> str:
        """Return the one spelling by which cells of this column match."""
        return tidy(cell) if self.kind == "code" else level_key(cell)

    def loose_key(self, cell: str) -> str:
        """Return a key that overlooks case too and, but in a code, a trailing dot."""
        return cell.casefold() if self.kind == "code" else label_key(cell)

    def level_of_spelling(self) -> dict[str, str]:
        """Map each listed spelling, by its `key`, to its level."""
        found: dict[str, str] = {}
        for level, others in (self.levels or {}).items():
            if not 0 < len(level.encode()) <= limits.MAX_LEVEL_BYTES:
                raise ValueError(f"a level has 1 to {limits.MAX_LEVEL_BYTES} bytes")
            for spelling in level, *others:
                if found.setdefault(self.key(spelling), level) != level:
                    raise ValueError(f"{quoted(spelling)} stands for two levels")
        if both := [cell for cell in self.missing or () if self.key(cell) in found]:
            raise ValueError(f"{quoted(both[0])} is both a level and missing")
        return found


def _is_date(end: object) -> bool:
    return isinstance(end, datetime.date | str)


UNDECLARED = Entry.model_construct()
OPERATIONS = ("log", "ratio", "difference", "days", "prefix", "bins")


class Derived(Entry):
    """A column that one operation makes from other cells of the same row."""

    log: str | None = None
    plus: float | None = None  # Added before the logarithm is taken.
    ratio: tuple[str, str] | None = None
    difference: tuple[str, str] | None = None
    days: tuple[str, str] | None = None  # From the first date to the second.
    prefix: str | None = None
    length: PositiveInt | None = None
    bins: str | None = None
    edges: Annotated[tuple[Bound, ...], Field(min_length=1, max_length=limits.MAX_LEVELS - 1)] | None = None
    names: Cells | None = None  # One for each bin. Bins of one name are one level.

    @classmethod
    def _implied_kind(cls, fields: dict[str, Any]) -> Kind:
        return "code" if "prefix" in fields else "category" if "bins" in fields else "number"

    @model_validator(mode="after")
    def _check_operation(self) -> Self:
        if sum(getattr(self, name) is not None for name in OPERATIONS) != 1:
            raise ValueError(f"a derived column has one of {', '.join(OPERATIONS)}")
        for operation, key in ("prefix", "length"), ("bins", "edges"):
            if (self.operation == operation) != (getattr(self, key) is not None):
                raise ValueError(f"{operation} and {key} go together")
        if (self.plus is not None and not self.log) or (self.names is not None and not self.bins):
            raise ValueError("plus goes with log, and names with bins")
        if self.kind not in (self._implied_kind({self.operation: True}), "ignored"):
            raise ValueError(f'{self.operation} does not give kind = "{self.kind}"')
        if self.missing is not None or (self.bins and self.levels):
            raise ValueError("missing codes belong to the column that this is made from, and bins have names")
        if self.edges and any(as_number(low) >= as_number(high) for low, high in itertools.pairwise(self.edges)):
            raise ValueError("the edges must rise")
        if self.edges and self.names is not None and (len(self.names) != len(self.edges) + 1 or not all(self.names)):
            raise ValueError(f"{len(self.edges)} edges make {len(self.edges) + 1} bins, and each needs a name")
        return self

    @property
    def operation(self) -> str:
        return next(name for name in OPERATIONS if getattr(self, name) is not None)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(_as_list(getattr(self, self.operation)))

    @property
    def bin_names(self) -> tuple[str, ...]:
        """An edge belongs to the bin above it."""
        assert self.edges is not None
        edges = list(map(cell_text, self.edges))
        between = (f"{low} to under {high}" for low, high in itertools.pairwise(edges))
        return self.names or (f"under {edges[0]}", *between, f"{edges[-1]} and over")

    @property
    def level_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.bin_names)) if self.bins else super().level_names


class Condition(_Terse):
    """What a row's cell must meet, in every respect that is given. A missing cell meets `none_of` and no comparison."""

    above: Bound | None = None
    at_least: Bound | None = None
    below: Bound | None = None
    at_most: Bound | None = None
    one_of: Cells | None = None
    none_of: Cells | None = None
    present: bool | None = None

    @model_validator(mode="after")
    def _check_given(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError(f"a condition needs one of {', '.join(type(self).model_fields)}")
        return self


class Dictionary(_Terse):
    version: Literal[1] = 1
    label: str | None = None
    positive: Cell | None = None
    id: str | None = None
    other_columns: Literal["ignored"] | None = None  # Otherwise those that it does not list are inferred.
    columns: dict[str, Entry] = Field(default_factory=dict, max_length=2 * limits.MAX_COLUMNS)
    derived: dict[str, Derived] = Field(default_factory=dict, max_length=1000)
    cohort: dict[str, Condition] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        seen: set[str] = set()
        for name in *self.columns, *self.derived:
            if not 0 < len(tidy(name).encode()) <= limits.MAX_LEVEL_BYTES + 50:  # With room for "party:".
                raise ValueError(f"a column's name has 1 to {limits.MAX_LEVEL_BYTES} bytes")
            if column_key(name) in seen:
                raise ValueError(f"it lists {quoted(name)} twice, case and spacing aside")
            seen.add(column_key(name))
        if len(set(map(column_key, self.cohort))) < len(self.cohort):
            raise ValueError("the cohort lists a column twice, case and spacing aside")
        sources = {column_key(name): list(map(column_key, entry.sources)) for name, entry in self.derived.items()}
        depth: dict[str, int] = {}
        try:
            for key in graphlib.TopologicalSorter(sources).static_order():
                depth[key] = max((1 + depth[source] for source in sources.get(key, ())), default=0)
        except graphlib.CycleError as error:
            raise ValueError(f"{quoted(error.args[1][0])} is derived from itself; give it another name") from None
        if max(depth.values(), default=0) > 10:
            raise ValueError("a column is derived in more than 10 steps")
        return self

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        classes = self.classes_of(self.label)
        if len(set(map(label_key, classes))) < len(classes):
            raise ValueError("two classes differ only by case, a trailing dot or the spelling of a number")
        if len(classes) > limits.MAX_CLASSES:
            raise ValueError(f"the label has more than {limits.MAX_CLASSES:,} classes")
        return self

    def entries(self) -> dict[str, Entry]:
        """Return every column, derived or not, by its `column_key`."""
        return {column_key(name): entry for name, entry in (self.columns | self.derived).items()}

    def classes_of(self, label: str | None) -> tuple[str, ...]:
        return self.entries().get(column_key(label), UNDECLARED).level_names if label else ()

    def positive_of(self, label: str | None) -> str | None:
        """Unless it is named, the positive class of two bins is the higher one."""
        entry = self.entries().get(column_key(label or ""))
        two_bins = isinstance(entry, Derived) and entry.bins and len(entry.level_names) == 2
        return self.positive or (entry.level_names[1] if entry and two_bins else None)

    def reserved(self, names: Iterable[str | None]) -> set[str]:
        """Key the id and the label. What a label is derived from would give it away, so that is no feature either."""
        given = list(filter(None, names))
        return set(map(column_key, [*given, *self.inputs(given)]))

    def with_entries(self, entries: Mapping[str, Entry]) -> Self:
        """Add these columns, or replace them."""
        spelled = {column_key(name): name for name in self.columns}
        replaced = {spelled.get(column_key(name), name): entry for name, entry in entries.items()}
        return self.model_copy(update={"columns": self.columns | replaced})

    def inputs(self, names: Iterable[str]) -> list[str]:
        """List the columns of a raw table that these columns are, or are made from."""
        derived = {column_key(name): entry for name, entry in self.derived.items()}
        found: dict[str, str] = {}
        for name in names:
            entry = derived.get(column_key(name))
            for each in self.inputs(entry.sources) if entry else [name]:
                found.setdefault(column_key(each), each)
        return list(found.values())


NO_DICTIONARY = Dictionary.model_construct()


class SiteColumn(_Terse):
    """How one site writes a column of the study. Its cells are first blanked or recoded, and then read."""

    name: str | None = None
    missing: Cells | None = None
    codes: dict[Cell, Cell] = Field(default_factory=dict)  # From the site's spelling to the study's.
    factor: float | None = None  # The study's number is the site's times `factor`, plus `offset`.
    offset: float | None = None
    first_year: Year | None = None

    @model_validator(mode="after")
    def _check_factor(self) -> Self:
        if self.factor == 0:
            raise ValueError("a factor of 0 would erase the column")
        return self

    @property
    def converts(self) -> bool:
        return bool(self.factor or self.offset)

    def converted(self, values: _Numbers) -> _Numbers:
        return values * (self.factor or 1) + (self.offset or 0)


SiteColumns = Mapping[str, SiteColumn]  # By the study's name.
