"""The raw columns that an exported model takes, in which form, and what it tells its reader of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from ppsvm_common.dictionary.entries import NO_DICTIONARY, UNDECLARED, Bound, Condition, Derived, Entry, any_date
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import column_key
from ppsvm_common.study.model_file import Header
from ppsvm_common.text import quoted

Form = Literal["number", "date", "text"]
# A column that is only "compared" with numbers may hold codes such as V57 among them.
_Need = Literal["number", "compared", "date", "level", "prefix", "presence"]


class _Use(NamedTuple):
    column: str  # A raw one, unless the dictionary takes a prefix of a derived column.
    need: _Need
    by: str  # The column that is made from it, or its own name.


class GraphInputs:
    """`forms` has each input of an ONNX graph, and `cohort` the conditions that those inputs can decide."""

    def __init__(self, header: Header) -> None:
        dictionary = header.dictionary or NO_DICTIONARY
        self._entries = dictionary.entries()
        columns = header.summary.encoding.columns
        uses = [use for each in columns for use in self._uses(each.name, "level" if each.kind == "text" else "number")]
        self._forms = self._forms_for(uses)
        self._unmet = [use for use in uses if not self._meets(use, self._forms)]

        self.cohort: dict[str, Condition] = {}
        self._untested: list[str] = []
        # A row that is to be scored has no label yet, nor what the label is made from.
        unknown = dictionary.reserved([header.label]) - self._forms.keys()
        tests = {name: list(self._tests(name, condition)) for name, condition in dictionary.cohort.items()}
        forms = self._forms_for(use for uses in tests.values() for use in uses) | self._forms
        for name, condition in dictionary.cohort.items():
            if all(self._meets(use, forms) and column_key(use.column) not in unknown for use in tests[name]):
                self.cohort[name] = condition
            elif column_key(name) != column_key(header.label or "") or condition != Condition(present=True):
                self._untested.append(name)
        self._forms = forms
        names = dictionary.inputs([*(column.name for column in columns), *self.cohort])
        self.forms = {name: self.form(name) for name in names}
        self._for_cohort = names[len(header.inputs) :]

    def entry(self, name: str) -> Entry:
        return self._entries.get(column_key(name), UNDECLARED)

    def form(self, name: str) -> Form:
        if isinstance(entry := self.entry(name), Derived):
            return "text" if entry.prefix or entry.bins else "number"
        return self._forms.get(column_key(name), "text")

    def described(self, name: str) -> str:
        form, unit = self.form(name), self.entry(name).unit
        return "days since 1970-01-01" if form == "date" else f"number in {unit}" if form == "number" and unit else form

    def check(self) -> None:
        """Refuse a derived column that ONNX cannot work out exactly."""
        for column, need, by in self._unmet:
            entry = self.entry(by)
            assert isinstance(entry, Derived)
            read = f"the {'text' if need == 'prefix' else 'dates' if need == 'date' else 'numbers'} of {quoted(column)}"
            raise BadInput(
                f"ONNX cannot derive column {quoted(by)}: its operation `{entry.operation}` needs {read}, which the "
                "graph cannot get exactly.",
                f"Use --format libsvm with --rows, or train with --drop {quoted(by)}.",
            )

    def cautions(self) -> dict[str, list[str]]:
        """Say what a program that feeds the graph could get wrong unseen, and in which columns."""
        forms, entry = self.forms, self.entry
        return {
            "Feed dates as days since 1970-01-01": [name for name in forms if forms[name] == "date"],
            "Feed amounts as the bare number, so 13.5 for 13.5%": [
                name for name in forms if forms[name] == "number" and entry(name).unit
            ],
            "Feed codes as text, just as they are written, with their zeros": [
                name for name in forms if forms[name] == "text" and entry(name).kind not in ("category", "boolean")
            ],
            "The output in_cohort needs inputs that the scores do not": self._for_cohort,
            "The graph scores any row, and does not test the cohort's conditions on": self._untested,
        }

    def _uses(self, name: str, need: _Need, by: str | None = None) -> Iterator[_Use]:
        entry = self.entry(name)
        if not isinstance(entry, Derived) or need == "prefix":
            yield _Use(name, need, by or name)
            return
        need = "prefix" if entry.prefix else "date" if entry.days else "number"
        for source in entry.sources:
            yield from self._uses(source, _need_to_compare(entry.edges) if entry.edges else need, name)

    def _tests(self, name: str, condition: Condition) -> Iterator[_Use]:
        for _, value in condition:
            if isinstance(value, bool):
                yield from self._uses(name, "presence")
            elif value is not None:
                yield from self._uses(name, "level" if isinstance(value, tuple) else _need_to_compare([value]))

    def _forms_for(self, uses: Iterable[_Use]) -> dict[str, Form]:
        needs: dict[str, set[_Need]] = {}
        for use in uses:
            needs.setdefault(column_key(use.column), set()).add(use.need)
        return {key: _form(self._entries.get(key, UNDECLARED), each) for key, each in needs.items()}

    def _meets(self, use: _Use, forms: dict[str, Form]) -> bool:
        entry, form = self.entry(use.column), forms[column_key(use.column)]
        if isinstance(entry, Derived):
            return False
        if use.need in ("number", "compared"):
            return form != "date" or entry.kind == "date"
        if use.need == "level":  # A double does not tell how a date or an amount was written.
            return form == "text" or (form == "number" and not entry.unit)
        return use.need == "presence" or form == ("date" if use.need == "date" else "text")


def _need_to_compare(bounds: Iterable[Bound]) -> _Need:
    return "date" if any_date(bounds) else "compared"


def _form(entry: Entry, needs: set[_Need]) -> Form:
    """Text serves plain numbers too, so a column is text wherever that could matter. Dates and amounts it cannot."""
    if entry.kind in ("category", "code", "boolean") or needs == {"prefix"}:
        return "text"
    if entry.kind == "date" or ("date" in needs and entry.kind != "number"):
        return "date"
    if entry.unit or ("prefix" not in needs and (entry.kind == "number" or "number" in needs)):
        return "number"
    return "number" if entry.range and needs == {"compared"} else "text"


def reading_facts(header: Header) -> dict[str, Any]:
    """Return the part of the model's dictionary that its features and its cohort rest on, as JSON."""
    if (dictionary := header.dictionary) is None:
        return {}
    entries, needed = dictionary.entries(), set()
    waiting = [*(column.name for column in header.summary.encoding.columns), *dictionary.cohort]
    while waiting:
        needed.add(key := column_key(waiting.pop()))
        waiting += entry.sources if isinstance(entry := entries.get(key), Derived) else []
    columns = {name: entry for name, entry in dictionary.columns.items() if column_key(name) in needed}
    derived = {
        name: entry.model_copy(update={"names": entry.bin_names}) if entry.bins else entry
        for name, entry in dictionary.derived.items()
        if column_key(name) in needed
    }
    parts: dict[str, Mapping[str, Entry | Condition]] = {
        "columns": columns,
        "derived": derived,
        "cohort": dictionary.cohort,
    }
    return {key: {name: each.model_dump(mode="json") for name, each in part.items()} for key, part in parts.items()}
