"""Tell a file's format by its content. The readers that are optional or slow to load are imported only on demand."""

import gzip
import re
import zlib
from collections.abc import Collection
from pathlib import Path

from ppsvm_common.errors import BadInput
from ppsvm_common.tables.arrow import release_memory
from ppsvm_common.tables.delimited import read_delimited
from ppsvm_common.tables.options import NO_OPTIONS, FileOptions
from ppsvm_common.tables.statistical import read_statistical, statistical_format
from ppsvm_common.tables.table import Table, unusable
from ppsvm_common.tables.textfile import TextFile
from ppsvm_common.text import printable

_OPTIONAL_READERS = {"arff": "an ARFF file", "sklearn": "in LIBSVM format", "pyreadstat": "a SAS, SPSS or Stata file"}
_NUMBER = r"[-+]?(?:[.0-9]+(?:e[-+]?[0-9]+)?|nan|inf|infinity)"
_LIBSVM_LABELS = rf"(?:{_NUMBER}|[0-9]+(?:,[0-9]+)+)"
_LIBSVM_PAIR = rf"[0-9]+:(?:{_NUMBER}|\?)(?:\s|$)"
_LIBSVM_ROW = re.compile(rf"(?i){_LIBSVM_LABELS}\s+(?:qid:\S+\s+)?{_LIBSVM_PAIR}")


def read_table(path: Path, options: FileOptions = NO_OPTIONS, *, known: Collection[str] = ()) -> Table:
    """Read one file. `known` names some columns that it should have, which help to find its header."""
    source = printable(path.name)
    try:
        table = _read(path, source, options, known)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise unusable(source, "is damaged or cut short.", "Copy it again.") from None
    except OSError as error:
        message = f"cannot read {printable(str(path))}: {error.strerror}."
        raise BadInput(message, public="its table cannot be read.") from None
    except ModuleNotFoundError as error:
        if error.name == "psycopg":
            raise unusable(source, "is a query.", "To read it, run: pip install 'ppsvm[sql]'") from None
        if (what := _OPTIONAL_READERS.get(str(error.name).partition(".")[0])) is None:
            raise
        raise unusable(source, f"is {what}.", "To read it, run: pip install 'ppsvm[formats]'") from None
    release_memory()
    table.date_order = options.date_order
    return table


def _read(path: Path, source: str, options: FileOptions, known: Collection[str]) -> Table:
    if path.exists() and not path.is_file():  # A pipe could be read only once.
        raise unusable(source, "is not a regular file.", "Give the path of one saved table.")
    with path.open("rb") as stream:
        if kind := statistical_format(stream.peek(512)[:512]):
            return read_statistical(source, path, kind, options)
        magic = stream.read(5)
        if magic.startswith(b"PAR1") and magic[4:] < b" " and not magic[4:].isspace():  # Not a column named PAR1.
            from ppsvm_common.tables.parquet import read_parquet

            return read_parquet(source, stream)
        if magic.startswith(b"PK\x03\x04"):
            from ppsvm_common.tables.workbook import read_workbook

            return read_workbook(source, stream, options, known)

    file = TextFile(path, options.encoding, gzipped=magic.startswith(b"\x1f\x8b"))
    if path.suffix.lower() == ".sql":
        from ppsvm_common.tables.sql import read_query

        table = read_query(source, "".join(file), options)
    else:
        table = _read_text(file, options, known)
    table.notices = file.notices + table.notices
    return table


def _read_text(file: TextFile, options: FileOptions, known: Collection[str]) -> Table:
    rows = [row for line in file.head().to_pylist() if (row := line.strip()) and not row.startswith(("%", "#"))]
    if rows and rows[0].lower().startswith("@relation"):
        from ppsvm_common.tables.weka import read_arff

        return read_arff(file)
    # In LIBSVM's format a row of zeros is just its label, so look at the first row that has more.
    if _LIBSVM_ROW.match(next((row for row in rows if not re.fullmatch(f"(?i){_LIBSVM_LABELS}", row)), "")):
        from ppsvm_common.tables.libsvm import read_libsvm

        return read_libsvm(file)
    return read_delimited(file, options, known)
