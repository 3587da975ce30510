"""A table's text file, gzipped or not, whose size is checked before any of it is loaded."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import numpy as np

from ppsvm_common import limits
from ppsvm_common.errors import BadInput
from ppsvm_common.tables.table import check_size, unusable
from ppsvm_common.text import printable


def not_text(source: str, reason: str = "") -> BadInput:
    return unusable(source, f"{reason}is not UTF-8 text, Parquet or xlsx.", 'Save it as "CSV UTF-8".')


class TextFile:
    def __init__(self, path: Path, *, gzipped: bool) -> None:
        self.name = printable(path.name)
        self._path, self._gzipped = path, gzipped
        self.line_count = 0
        self.line = 0  # The last line that `lines` gave, for readers that do not say where they fail.
        self.has_space_before_quote = False
        self._measure()
        self.head = self._first_lines()

    def open(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self._path)) if self._gzipped else self._path.open("rb")

    def lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self.open(), encoding="utf-8-sig", newline="") as text:
            for number, line in enumerate(text, 1):
                self.line = number
                yield line

    def _measure(self) -> None:
        check_size(self.name, size=self._path.stat().st_size)
        size = unbroken = 0
        last = b"\n"
        with self.open() as stream:
            while block := stream.read(2**20):
                if b"\0" in block:
                    raise not_text(self.name, "holds a NUL byte, so it ")
                ending = b"\n" if b"\n" in block else b"\r"
                breaks = np.count_nonzero(np.frombuffer(block, np.uint8) == ord(ending))
                self.line_count += int(breaks)
                size += len(block)
                unbroken = 0 if breaks else unbroken + len(block)
                check_size(self.name, rows=self.line_count - 1, size=size)
                if unbroken >= limits.MAX_LINE_BYTES:
                    raise unusable(self.name, f"has a line of over {limits.MAX_LINE_BYTES:,} bytes, the limit.")
                self.has_space_before_quote |= b'"' in block and b' "' in last + block
                last = block[-1:]
        self.line_count += last not in b"\r\n"

    def _first_lines(self) -> list[str]:
        """Read enough lines to tell the format and the layout, however long the comments and however wide the rows."""
        head = []
        rows = size = 0
        for line in self.lines():
            head.append(line)
            size += len(line)
            rows += bool(line.strip()) and not line.startswith(("#", "%"))
            if rows >= 200 or (rows >= 12 and size > 100_000) or size > limits.MAX_LINE_BYTES:
                break
        return head
