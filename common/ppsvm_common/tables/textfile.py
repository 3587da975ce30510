"""A table's text file, gzipped or not, as lines of UTF-8. Its size is checked before it is loaded."""

import codecs
import gzip
import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ppsvm_common import limits
from ppsvm_common.arrays import Indices
from ppsvm_common.errors import BadInput
from ppsvm_common.tables.arrow import Strings
from ppsvm_common.tables.options import setting
from ppsvm_common.tables.table import check_size, unusable
from ppsvm_common.text import printable

LF, CR = b"\n\r"
BLOCK_BYTES = 2**20
_KEPT_BYTES = 2**28  # A file is read once, unless it is so large that it must be measured first.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # In order of preference. UTF-16 and 32 need a byte-order mark.
# A UTF-8 mark or a control character, which no Windows-1252 table holds.
_NOT_1252 = re.compile(rb"^\xef\xbb\xbf|[\x01-\x08\x0e-\x19\x1b]")


def not_a_table(source: str, reason: str = "") -> BadInput:
    remedy = f'Save it as "CSV UTF-8" or, if it is text, set {setting("encoding")}.'
    return unusable(source, f"{reason}is neither text in a known encoding nor a format that ppsvm reads.", remedy)


class TextFile:
    def __init__(self, path: Path, encoding: str | None, *, gzipped: bool) -> None:
        self.name = printable(path.name)
        self.notices: tuple[str, ...] = ()
        self.line = 0  # The last line that iterating gave, for readers that do not say where they fail.
        text = self._load(path, gzipped)
        if encoding or text.max(initial=0) > 127:  # ASCII is UTF-8 already, and to decode it would double this step.
            text = np.frombuffer(self._as_utf8(text.tobytes(), encoding), np.uint8)
        if text.min(initial=1) == 0:
            raise not_a_table(self.name, "holds a NUL byte, so it ")
        if not len(text) or text[-1] not in (LF, CR):
            text = np.append(text, np.uint8(LF))
        self.offsets = _line_offsets(text)
        self._check(len(self.offsets) - 1, 0, int(np.diff(self.offsets).max()))
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(text)]
        self.lines: Strings = pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self.lines), 100):
            for number, line in enumerate(self.lines[start : start + 100].to_pylist(), start + 1):
                self.line = number
                yield line

    def head(self, first_line: int = 1) -> Strings:
        """Return enough lines to tell the format and the layout, however long the comments or wide the rows."""
        lines = self.lines[min(first_line - 1, len(self.lines)) :]
        rows = size = 0
        for count, each in enumerate(lines, 1):
            line = each.as_py()
            size += len(line)
            rows += bool(line.strip()) and not line.startswith(("#", "%"))
            if rows >= 200 or (rows >= 12 and size > 100_000) or size > limits.MAX_LINE_BYTES:
                return lines[:count]
        return lines

    def _load(self, path: Path, gzipped: bool) -> NDArray[np.uint8]:
        """numpy reads a large file four times as fast as `bytes` are filled."""
        check_size(self.name, size=(size := path.stat().st_size))
        if not gzipped and size <= _KEPT_BYTES:
            return np.fromfile(path, np.uint8)
        blocks = []
        size = lines = unbroken = 0
        with gzip.open(path) if gzipped else path.open("rb") as stream:
            while block := stream.read(BLOCK_BYTES):
                breaks = int(np.count_nonzero(np.frombuffer(block, np.uint8) == (LF if LF in block else CR)))
                lines += breaks
                size += len(block)
                unbroken = 0 if breaks else unbroken + len(block)
                self._check(lines, size, unbroken)
                if gzipped and size <= _KEPT_BYTES:
                    blocks.append(block)
            if gzipped and size <= _KEPT_BYTES:
                return np.frombuffer(b"".join(blocks), np.uint8)
            blocks.clear()
            stream.seek(0)
            return np.frombuffer(stream.read(size), np.uint8)

    def _check(self, lines: int, size: int, longest_line: int) -> None:
        check_size(self.name, rows=lines - 1, size=size)
        if longest_line >= limits.MAX_LINE_BYTES:
            raise unusable(self.name, f"has a line of over {limits.MAX_LINE_BYTES:,} bytes, the limit.")

    def _as_utf8(self, raw: bytes, encoding: str | None) -> bytes:
        if encoding is not None:
            try:
                return raw.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
            except UnicodeError:
                fault = "is not text in the encoding that was stated."
                raise unusable(self.name, fault, f"Correct or remove {setting('encoding')}.") from None
        # With no threshold, the library lists each encoding that fits, however odd the text looks in it.
        fitting = charset_normalizer.from_bytes(
            raw, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        match = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if match is None or (match.encoding == "cp1252" and _NOT_1252.search(raw, 0, BLOCK_BYTES)):
            raise not_a_table(self.name)
        if match.encoding == "cp1252":
            remedy = f"If its letters come out wrong, set {setting('encoding')}."
            self.notices = (f"{self.name} is not UTF-8, so it was read as Windows-1252. {remedy}",)
        return (raw if match.encoding == "utf_8" else str(match).encode()).removeprefix(codecs.BOM_UTF8)


def _line_offsets(text: NDArray[np.uint8]) -> Indices:
    """Return where each line starts, and then where the last one ends. A line ends in LF, CR LF or CR."""

    def ends_in_block(start: int) -> Indices:
        ends = start + np.flatnonzero(text[start : start + BLOCK_BYTES] <= CR)
        found, following = text[ends], text.take(ends + 1, mode="clip")
        return np.asarray(1 + ends[(found == LF) | ((found == CR) & (following != LF))])

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return np.concatenate([np.zeros(1, np.int64), *pool.map(ends_in_block, range(0, len(text), BLOCK_BYTES))])
