"""Read SAS, SPSS and Stata files, through pyreadstat.

It runs in a process of its own. Its C parser crashes on some damaged files, and never lets another thread run.
"""

import codecs
import gc
import json
import mmap
import os
import re
import subprocess
import sys
from dataclasses import asdict
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ppsvm_common import limits
from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import cell_text
from ppsvm_common.tables.arrow import Strings, from_numpy, strings, to_numpy
from ppsvm_common.tables.column import RawColumn
from ppsvm_common.tables.options import FileOptions
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.text import listed, printable, quoted

# How each format starts, under pyreadstat's name for it.
_SIGNATURES = {
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sav": rb"\$FL[23]@\(#\)",
    "por": rb".{200,300}0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ.{100,200}SPSSPORT",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
}
_PROGRAMS = {"sas7bdat": "SAS", "xport": "SAS", "sav": "SPSS", "por": "SPSS", "dta": "Stata"}

# A date or a time is a number with one of these display formats. The first that fits gives what it is, and its unit.
_SAS_DATES = (
    "DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]"
    "|WEEKDAY|WEEK[UVW]|WORDDAT[EX]|YEAR|YYMON|(B|E|IS)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)"
)
_SAS_MOMENTS = "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601D[NTXZ]|NLDATM[A-Z]*|EURDFDT"
_TIME_FORMATS = {
    "SAS": [
        (rf"({_SAS_DATES})[\d.]*", "date", "day"),
        (rf"({_SAS_MOMENTS})[\d.]*", "moment", "s"),
        (r"(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIME|(B|E|IS)8601(TM|TZ|LZ))[\d.]*", "time", "s"),
    ],
    "SPSS": [
        (r"([AEJS]?DATE|QYR|MOYR|WKYR)[\d.]*", "date", "s"),
        (r"(DATETIME|YMDHMS)[\d.]*", "moment", "s"),
        (r"[DM]?TIME[\d.]*", "time", "s"),
    ],
    "Stata": [
        (r"%-?t?d.*", "date", "day"),
        (r"%-?t[cC][Hh][HhMmSsAaPp:._]*", "clock", "ms"),
        (r"%-?t[cC].*", "moment", "ms"),
        (r"%-?tw.*", "period", "week"),
        (r"%-?tm.*", "period", "month"),
        (r"%-?tq.*", "period", "quarter"),
        (r"%-?th.*", "period", "half-year"),
    ],
}
_DAY = 86_400_000
_YEAR = 365 * _DAY
_MILLISECONDS = {
    "ms": 1,
    "s": 1000,
    "day": _DAY,
    "week": _YEAR / 52,
    "month": _YEAR / 12,
    "quarter": _YEAR / 4,
    "half-year": _YEAR / 2,
}
# N5 in SPSS, Z5. in SAS and %05.0f in Stata.
_LEADING_ZEROS = re.compile(r"(?:[NZ]|%0)(\d{1,2})(?:\.0?f?)?", re.IGNORECASE)
_SPECIAL_CODE = re.compile(r"[789]|9+\d|6{2,}|7{2,}|8{2,}")  # By custom, these stand for "refused" and the like.


def statistical_format(head: bytes) -> str | None:
    """Tell the format from a file's first 512 bytes, if it is one of these."""
    head = head.translate(None, b"\r\n")  # A portable file breaks its lines anywhere.
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def read_statistical(source: str, path: Path, kind: str, options: FileOptions) -> Table:
    if find_spec("pyreadstat") is None:
        raise ModuleNotFoundError(name="pyreadstat")
    check_size(source, size=path.stat().st_size)
    code = f"import sys, {__name__} as reader; reader.write_converted(*sys.argv[1:])"
    reader = subprocess.run(
        [sys.executable, "-P", "-c", code, source, path.absolute(), kind, options.encoding or ""],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if reader.returncode == BadInput.exit_code:
        raise BadInput(**json.loads(reader.stdout))
    if reader.returncode == -9 or b"MemoryError" in reader.stderr:  # Linux ends it by SIGKILL when memory runs out.
        raise MemoryError
    if reader.returncode:
        last_line = reader.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _damaged(source, kind, last_line.rpartition("ReadstatError: ")[2])
    data = pa.ipc.open_stream(reader.stdout).read_all()
    columns = [
        RawColumn(to_numpy(cells, np.float32 if cells.type == pa.float32() else np.float64))
        if pa.types.is_floating(cells.type)
        else RawColumn(cells, options.decimal, declared=options.decimal is not None)
        for cells in data.columns
    ]
    return Table(source, data.column_names, columns, notices=json.loads(data.schema.metadata[b"notices"]))


def write_converted(source: str, path: str, kind: str, encoding: str) -> None:
    """In the reading process, write the table to standard output as Arrow, or its fault as JSON."""
    gc.disable()  # Each collection would walk through every cell.
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # The parser prints some of its complaints.
        try:
            data = _convert(source, Path(path), kind, encoding)
        except BadInput as error:
            output.write(json.dumps(asdict(error)).encode())
            sys.exit(error.exit_code)
        with pa.ipc.new_stream(output, data.schema) as writer:
            writer.write_table(data)


def _damaged(source: str, kind: str, detail: str = "") -> BadInput:
    fault, remedy = f"is a damaged or cut-short {_PROGRAMS[kind]} file", "Copy it again, or save it as CSV."
    cause = f"{source} {fault} ({printable(detail)})." if detail else f"{source} {fault}."
    return BadInput(cause, remedy, public=f"its table {fault}. {remedy}")


def _parse(source: str, path: Path, kind: str, encoding: str, **settings: Any) -> Any:
    """Return the cells and the metadata. Every kind of missing code comes as None."""
    import pyreadstat

    if encoding and kind != "por":  # A portable file carries its own table of characters.
        settings["encoding"] = codecs.lookup(encoding).name.removesuffix("-sig")
    try:
        return getattr(pyreadstat, f"read_{kind}")(path, output_format="dict", **settings)
    except (UnicodeDecodeError, pyreadstat.ReadstatError) as error:
        if not isinstance(error, UnicodeDecodeError) and not re.search("encoding|character set", str(error)):
            raise
        remedy = "Name its encoding, such as windows-1252, with the encoding key of party.toml or with --encoding."
        raise unusable(source, "is damaged, or holds text in another encoding than was expected.", remedy) from None


def _convert(source: str, path: Path, kind: str, encoding: str) -> Any:
    _, stated = _parse(source, path, kind, encoding, metadataonly=True)
    width = stated.number_columns
    rows = _transport_rows(source, path, stated) if kind == "xport" else stated.number_rows or 0
    check_size(source, rows, width)
    if kind == "dta":
        _check_stata_ending(source, path)
    # Some files do not state how many rows they have.
    most = min(limits.MAX_ROWS, limits.MAX_CELLS // max(width, 1)) + 1
    cells, metadata = _parse(source, path, kind, encoding, disable_datetime_conversion=True, row_limit=most)
    check_size(source, metadata.number_rows, width)
    labels = _catalogue_labels(path, encoding, metadata) if kind == "sas7bdat" else metadata.variable_value_labels
    declared = {}
    if kind == "sav":
        declared = _parse(source, path, kind, encoding, metadataonly=True, user_missing=True)[1].missing_ranges

    columns, unused = [], []
    for name in metadata.column_names:
        values, stored = cells.pop(name), metadata.readstat_variable_types[name]
        own = {code: label for code, label in labels.get(name, {}).items() if label.strip()}
        if stored == "string":
            columns.append(strings([own.get(cell, cell) or "" for cell in values]))
            continue
        numbers: NDArray[Any] = np.fromiter(values, np.float32 if stored == "float" else np.float64, len(values))
        own = _without_missing(own, declared.get(name, []))
        display = metadata.original_variable_types[name] or ""
        if (times := _times(numbers.astype(np.float64, copy=False), _PROGRAMS[kind], display)) is not None:
            columns.append(times)
        elif _name_the_values(list(own), metadata.variable_measure[name]):
            columns.append(_spelled(numbers, own))
        else:
            columns.append(_numbers(numbers, display))
            if own:
                shown = listed([f"{cell_text(code)} = {quoted(label)}" for code, label in own.items()], 3)
                unused.append(f"{quoted(name)} ({shown})")
    notices = []
    if unused:
        fact = f"{source} labels only special values or a scale's points in {listed(unused, 5)}"
        notices.append(f"{fact}, so the numbers are read. If one of them means missing, say so in the dictionary.")
    return pa.Table.from_arrays(columns, metadata.column_names, metadata={"notices": json.dumps(notices)})


def _transport_rows(source: str, path: Path, stated: Any) -> int:
    """A transport file states no count of rows, so pyreadstat takes a cut file or a second table without a word."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.find(b"HEADER RECORD*******OBS") + 80
        if content.find(b"HEADER RECORD*******MEMB", start) >= 0:
            raise unusable(source, "holds several SAS data sets.", "Save the right one by itself.")
        rows, rest = divmod(len(content) - start, max(sum(stated.variable_storage_width.values()), 1))
        if len(content) % 80 or content[len(content) - rest :].strip(b" \0"):
            raise _damaged(source, "xport")
    return int(rows)


def _check_stata_ending(source: str, path: Path) -> None:
    """The value labels come last, and pyreadstat does not miss them."""
    with path.open("rb") as file:
        if file.read(1) == b"<":
            file.seek(-64, os.SEEK_END)
            if b"</stata_dta>" not in file.read():
                raise _damaged(source, "dta")


def _catalogue_labels(path: Path, encoding: str, metadata: Any) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a catalogue, under the name of the column's format."""
    import pyreadstat

    catalogue = path.with_suffix(".SAS7BCAT" if path.suffix.isupper() else ".sas7bcat")
    if not catalogue.is_file():
        return {}
    source = printable(catalogue.name)
    try:
        formats = _parse(source, catalogue, "sas7bcat", encoding)[1].value_labels
    except pyreadstat.ReadstatError:
        fault, remedy = "is not a SAS catalogue that can be read.", "Copy it again, or move it away to read the codes."
        raise BadInput(f"{source} {fault}", remedy, public=f"the file beside its table {fault} {remedy}") from None
    formats = {name.upper().rstrip("."): labels for name, labels in formats.items()}
    used = metadata.variable_to_label.items()
    return {column: formats.get(name.upper().rstrip("0123456789."), {}) for column, name in used}


def _without_missing(labels: dict[Any, str], ranges: list[dict[str, float]]) -> dict[float, str]:
    """Drop the labels of missing codes. A tagged code, such as Stata's .a, comes as its letter."""
    return {
        float(code): label
        for code, label in labels.items()
        if not isinstance(code, str) and code == code and not any(each["lo"] <= code <= each["hi"] for each in ranges)
    }


def _name_the_values(codes: list[float], measure: str) -> bool:
    """Tell a category's labels from a measurement's, which mark only special values or some points of a scale.

    The cells have no say, so that a row reads the same alone as among many.
    """
    whole = sorted(int(code) for code in codes if code >= 0 and code.is_integer())
    usual = [code for code in whole if not _SPECIAL_CODE.fullmatch(str(code))]
    if len(usual) < 2:
        return usual == [1] and -1 in codes
    if measure == "nominal" or any(after - before == 1 for before, after in pairwise(usual)):
        return True
    return len(usual) > 2 and usual[0] > 1  # 10, 20, 30 are codes, while 0, 5, 10 are points of a scale.


def _numbers(numbers: Floats, display: str) -> Any:
    """Keep numbers as numbers, unless they are codes with leading zeros, or ids that would be spelled as 1e+16."""
    if zeros := _LEADING_ZEROS.fullmatch(display):
        return _spelled(numbers, {}, int(zeros[1]))
    if numbers.dtype == np.float64 and ((np.abs(numbers) >= 1e16) & (np.abs(numbers) < 1e20)).any():
        return _spelled(numbers, {})
    return from_numpy(numbers)


def _spelled(numbers: Floats, labels: dict[float, str], digits: int = 0) -> Strings:
    def spell(number: np.floating[Any]) -> str:
        if float(number).is_integer() and abs(number) < 1e20:
            return f"{int(number):0{digits}d}"
        return "" if np.isnan(number) else str(number)

    distinct, positions = np.unique(numbers, return_inverse=True)
    return strings([labels.get(float(number)) or spell(number) for number in distinct]).take(from_numpy(positions))


def _times(numbers: Floats, program: str, display: str) -> Strings | None:
    """Spell dates and times as ISO 8601 does, or return None for any other display format.

    pyreadstat's own conversion knows fewer formats, wraps a duration at 24 hours, and fails on one impossible date.
    """
    display = display if program == "Stata" else display.upper()
    fitting = ((what, unit) for pattern, what, unit in _TIME_FORMATS[program] if re.fullmatch(pattern, display))
    what, unit = next(fitting, ("", ""))
    if not what:
        return None
    possible = np.abs(numbers) * _MILLISECONDS[unit] < 7000 * _YEAR
    counts = np.where(possible, numbers, 0)
    # A double holds the seconds since 1582 only to some microseconds, so milliseconds are the finest unit.
    milliseconds = np.rint(counts * _MILLISECONDS[unit]).astype(np.int64)
    moments = np.datetime64("1582-10-14" if program == "SPSS" else "1960-01-01", "ms") + milliseconds.view("m8[ms]")
    if what == "period":
        text = _as_text(_first_days(counts.astype(np.int64), round(_YEAR / _MILLISECONDS[unit])), pa.date32())
    elif what == "date":
        text = _as_text(moments.astype("datetime64[D]"), pa.date32())
    else:
        text = _durations(milliseconds) if what == "time" else _as_text(moments, pa.timestamp("ms"))
        if what == "clock":  # It shows the time alone, though the cell may have a date too.
            text = pc.replace_substring(text, "1960-01-01 ", "")
        text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
    return pc.if_else(from_numpy(possible), text, _spelled(np.where(possible, np.nan, numbers), {}))


def _first_days(periods: Any, in_a_year: int) -> Any:
    """Stata counts weeks, months, quarters and half-years from 1960. Its weeks start anew on each 1 January."""
    years, within = np.divmod(periods, in_a_year)
    start = np.datetime64("1960", "Y") + years.astype("timedelta64[Y]")
    step = np.timedelta64(7, "D") if in_a_year == 52 else np.timedelta64(12 // in_a_year, "M")
    return (start + within * step).astype("datetime64[D]")


def _as_text(moments: Any, arrow_type: Any) -> Strings:
    counts = moments.view(np.int64).astype(f"i{arrow_type.byte_width}")
    return from_numpy(counts).cast(arrow_type).cast(pa.large_string())


def _durations(milliseconds: Any) -> Strings:
    distinct, positions = np.unique(milliseconds, return_inverse=True)
    spelled = [
        f"{'-' * (signed < 0)}{count // 3_600_000:02}:{count // 60_000 % 60:02}:{count % 60_000 / 1000:06.3f}"
        for signed, count in zip(distinct.tolist(), np.abs(distinct).tolist(), strict=True)
    ]
    return strings(spelled).take(from_numpy(positions))
