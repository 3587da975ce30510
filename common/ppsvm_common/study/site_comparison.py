"""After a job, how one party's table differs from the pooled figures. No word of it leaves that party."""

from collections import Counter
from collections.abc import Iterator

from ppsvm_common.data.columns import read_as_agreed
from ppsvm_common.data.comparison import disagreements, other_coding
from ppsvm_common.data.labels import class_cells, class_named
from ppsvm_common.dictionary.interpretation import Interpretation
from ppsvm_common.study.model_file import Header
from ppsvm_common.text import quoted


def compare_with_pooled(header: Header, own: Interpretation, party: str) -> Iterator[tuple[str, str]]:
    """Yield each column that other parties hold too and may write otherwise, with a warning for this one's owner."""
    origin, summary = header.origin, header.summary
    if origin is None or party not in origin.parties:
        return
    shared = {
        index: column
        for index, column in enumerate(origin.columns)
        if len(column.holders) > 1 and origin.parties.index(party) in column.holders and own.table.has(column.header)
    }
    table = read_as_agreed(own, shared.values())
    yield from disagreements(summary.encoding, table, {index: column.header for index, column in shared.items()})
    if origin.partition == "horizontal" and header.label and summary.classes:
        cells, counts = class_cells(table, header.label, header.label_groups), Counter[str]()
        for level, rows in cells.counts():
            counts[class_named(level, summary.classes) or level] += rows
        pooled = dict(zip(summary.classes, summary.class_counts, strict=True))
        if warning := other_coding(pooled, counts, summary.rows, table.rows):
            yield header.label, f"The label {quoted(header.label)} {warning}"
