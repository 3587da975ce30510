"""Read ARFF files, through liac-arff."""

import csv
import re
from collections.abc import Iterator

import arff

from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.header_detection import TableLayout
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.tables.textfile import TextFile

_TYPED = re.compile(r"""(?i)^\s*@attribute\s+('.*?'|".*?"|\S+)\s+(numeric|real|integer|date)\b.*""")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# In 50% and in 1,%a the sign belongs to a value.
_COMMENT = re.compile(rf"""({_QUOTED}|,\s*%)|(?:\s|(?<=['"}}]))%.*""")
_TABS = re.compile(rf"({_QUOTED}|\s*,\s*)| *\t\s*")
_WEIGHT = re.compile(r"[,\s}]\{\s*[-+.0-9eE]+\s*\}$")


def read_arff(file: TextFile) -> Table:
    try:
        content = arff.load(_plain_lines(file), return_type=arff.DENSE_GEN)
        header = [name for name, _ in content["attributes"]]
        check_size(file.name, len(file.lines) - file.line, len(header))
        layout = TableLayout(file.name, "line", header, len(header), first_line=1)
        columns, rows = layout.gather((file.line, list(map(cell_text, row))) for row in content["data"])
    except BadInput:
        raise
    except (arff.ArffException, ValueError, IndexError, csv.Error):
        fault = "is not valid ARFF, or does not fit the attributes declared above it."
        remedy = "Inside quotes, write \\ as \\\\." if "\\" in file.lines[file.line - 1].as_py() else ""
        raise unusable(file.name, fault, remedy, at=f"line {file.line}") from None
    return Table(file.name, header, [RawColumn(cells) for cells in columns], lines=rows, unit="line")


def _plain_lines(file: TextFile) -> Iterator[str]:
    """Yield the lines without the tabs and the comments that Weka allows and liac-arff does not."""
    in_data = False
    for line in map(str.strip, file):
        if "%" in line:
            line = "" if line.startswith("%") else _COMMENT.sub(r"\1", line).rstrip()
        if not in_data:
            in_data = line.lower().startswith("@data")
            # Redeclare numbers as text, so that ids keep their digits and numbers are checked as in any other format.
            line = _TYPED.sub(r"@attribute \1 string", line)
        elif line.endswith("}") and _WEIGHT.search(line):
            fault = "gives a row a weight, which ppsvm cannot use."
            raise unusable(file.name, fault, "Remove the weights in braces.", at=f"line {file.line}")
        elif "\t" in line and not line.startswith("{"):
            line = _TABS.sub(lambda found: found[1] or ",", line)
        yield line.replace("\t", " ")
