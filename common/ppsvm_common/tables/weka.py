"""Read ARFF files, through liac-arff."""

import re

import arff

from ppsvm_common.spelling import cell_text
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.header_detection import TableLayout
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.tables.textfile import TextFile

_TYPED = re.compile(r"""(?i)^\s*@attribute\s+('.*?'|".*?"|\S+)\s+(numeric|real|integer|date)\b.*""")


def read_arff(file: TextFile) -> Table:
    # Redeclare numeric columns as text, so that ids keep their digits and numbers are checked as in any other format.
    lines = (_TYPED.sub(r"@attribute \1 string", line).replace("\t", " ").strip() for line in file.lines())
    try:
        content = arff.load(lines, return_type=arff.DENSE_GEN)
        header = [name for name, _ in content["attributes"]]
        check_size(file.name, file.line_count - file.line, len(header))
        layout = TableLayout(file.name, "line", header, len(header), first_line=1)
        columns, rows = layout.gather((file.line, list(map(cell_text, row))) for row in content["data"])
    except arff.ArffException:
        fault = "is not valid ARFF, or does not fit the attributes declared above it."
        raise unusable(file.name, fault, at=f"line {file.line}") from None
    return Table(file.name, header, [RawColumn(cells) for cells in columns], lines=rows, unit="line")
