"""What a training command says of the classes, and of how the columns were read."""

from typing import Any

from ppsvm.report.reading import entry_details
from ppsvm_common.dictionary.entries import NO_DICTIONARY, UNDECLARED
from ppsvm_common.dictionary.lines import toml_value
from ppsvm_common.spelling import column_key
from ppsvm_common.study.model_file import Header
from ppsvm_common.svm.selection import LOPSIDED
from ppsvm_common.text import listed, quoted

_KINDS = {"number": "numbers", "date": "dates", "boolean": "booleans", "category": "categories", "code": "codes"}


def describe_reading(header: Header) -> tuple[dict[str, Any], list[str]]:
    summary, dictionary, lines = header.summary, header.dictionary or NO_DICTIONARY, []
    positive = summary.classes[1] if len(summary.classes) == 2 else None
    if summary.classes:
        about = "about " if header.privacy else ""
        counts = zip(summary.classes, summary.class_counts, strict=True)
        classes = listed([f"{quoted(name)} ({about}{rows:,})" for name, rows in counts], 12).removesuffix(".")
        lines.append(f"Classes: {classes}." + (f" The positive class is {quoted(positive)}." if positive else ""))
        stated = "positive" in header.asked or dictionary.positive_of(None if header.label_groups else header.label)
        if positive and not stated and summary.class_counts[1] > LOPSIDED * sum(summary.class_counts):
            lines[0] += f" If the event is {quoted(summary.classes[0])}, say so with --positive."
        if header.privacy and not dictionary.classes_of(header.label):
            lines[0] += " A class that is too rare to be named under noise is left out."
    if dictionary.cohort:
        conditions = [f"{name} {toml_value(each.model_dump())}" for name, each in dictionary.cohort.items()]
        lines.append(f"Cohort: {listed(conditions, 5)}")

    entries, kinds, by_kind = dictionary.entries(), {}, {kind: list[str]() for kind in _KINDS}
    for column in summary.encoding.columns:
        entry = entries.get(column_key(column.name), UNDECLARED)
        kinds[column.name] = entry.kind
        details = entry_details(entry)
        if column.kind == "text" and entry.kind != "boolean":
            details.append(f"{column.width:,} level{'' if column.width == 1 else 's'}")
        by_kind[str(entry.kind)].append(f"{column.name} ({'; '.join(details)})" if details else column.name)
    for kind, names in by_kind.items():
        if names:
            names.sort(key=lambda name: not name.endswith(")"))  # A long list shows first what is not plain.
            more = f" {len(names):,} in all" if len(names) > 12 else ""
            lines.append(f"Read as {_KINDS[kind]}: {listed(names, 12)}{more}")
    return {"positive": positive, "columns": kinds}, lines
