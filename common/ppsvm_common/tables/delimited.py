"""Read CSV, TSV and columns that are set apart by spaces.

Arrow's parser makes the cells. It cannot number lines, skip a space before a quote or take rows of several widths, and
it lets bad quoting pass. So `_Rows` first marks those in each block of lines, with a few passes over its bytes.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from ppsvm_common import bits, limits
from ppsvm_common.arrays import Flags, Indices
from ppsvm_common.bits import Bits
from ppsvm_common.errors import BadInput
from ppsvm_common.spelling import decimal_marks, is_number
from ppsvm_common.tables.arrow import Strings, from_numpy, strings
from ppsvm_common.tables.column import EITHER_MARK, MANY_ROWS, RawColumn, matches
from ppsvm_common.tables.header_detection import Record, TableLayout, filled, find_layout, usual_width
from ppsvm_common.tables.options import FileOptions, setting
from ppsvm_common.tables.table import Table, check_size, unusable
from ppsvm_common.tables.textfile import BLOCK_BYTES, CR, LF, TextFile

# Each separator's weight. The first of equals wins, since commas may be decimal marks and spaces occur in any text.
_SEPARATORS = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 1.0, " ": 0.5}
_CODED = pa.dictionary(pa.int32(), pa.string())
_SPACE, _QUOTE = b' "'
_SPACES = r"[\s\pZ\v\x1c-\x1f\x85]*"
_BLANK_CELL = f'(?:{_SPACES}-*{_SPACES}| *"{_SPACES}-*{_SPACES}"{_SPACES})'  # One that is not `filled`, as written.


def read_delimited(file: TextFile, options: FileOptions, known: Collection[str]) -> Table:
    separator, sample = _sample(file, options)
    layout = find_layout(file.name, "line", sample, known, options)
    layout.check()
    check_size(file.name, len(file.lines) - layout.first_line + 1, layout.width)
    cells, lines = _gather(file, layout, separator, _types(file, layout, sample))
    data = [row for line, row in sample if line >= layout.first_line]
    decimal = options.decimal or _decimal_mark(data, separator)
    columns = [RawColumn(each, decimal, declared=options.decimal is not None) for each in cells]
    return layout.table(columns, lines, separator)


def _decimal_mark(rows: list[list[str]], separator: str) -> str | None:
    first = rows[: max(MANY_ROWS, 5000 // len(rows[0]))] if rows else []
    shown = Counter(mark for row in first for mark in decimal_marks(map(str.strip, row[:500])))
    if separator == ",":  # One cell of "1,2" must not turn another column's 1.234 into thousands.
        return "." if shown.keys() == {"."} else None
    if len(first) >= MANY_ROWS and shown[","] and 1 in shown.values():  # Nor may one row decide for all.
        return EITHER_MARK
    if len(shown) == 1:
        return min(shown)
    return EITHER_MARK if separator == ";" else None  # Where semicolons are usual, 1.234 is usually a whole number.


def _sample(file: TextFile, options: FileOptions) -> tuple[str, list[Record]]:
    """Return the separator, and the first rows as far as they can be read with it."""
    top = options.header_line or (options.data_line if options.header_line == 0 else None) or 1
    heads = {top: file.head(top)}
    if options.data_line is not None and options.data_line > top:
        heads[top] = heads[top][: min(options.data_line - top, len(heads[top]))]
        heads[options.data_line] = file.head(options.data_line)
    text = "".join(chain.from_iterable(head.to_pylist() for head in heads.values()))
    default = options.separator or ","
    tried = [default] if options.separator else [each for each in _SEPARATORS if each == default or each in text]
    parts = {each: [_Rows(head, line, each) for line, head in heads.items() if len(head)] for each in tried}
    samples = {each: [record for rows in parts[each] for record in rows.records()] for each in tried}
    fits = {each: _fit(samples[each]) * _SEPARATORS.get(each, 1) for each in tried}
    separator = max(fits, key=fits.__getitem__) if any(fits.values()) else default
    above = parts[separator][:1]
    if above and above[0].unfinished and not any(line < above[0].next_line for line, _ in samples[separator]):
        raise _bad_quoting(file.name, above[0].next_line, f"If that line is a title, set {setting('header_line')}.")
    return separator, samples[separator]


def _fit(sample: list[Record]) -> float:
    """Count the rows that agree on a width of two or more."""
    width, fraction = usual_width(sample) if sample else (0, 0)
    return round(fraction * len(sample)) if width > 1 else 0


def _bad_quoting(source: str, line: int, more: str = "") -> BadInput:
    fault = "has a quotation mark that is not closed where its cell ends."
    return unusable(source, fault, f'Inside a cell, write " as "". {more}'.rstrip(), at=f"line {line}")


def _types(file: TextFile, layout: TableLayout, sample: list[Record]) -> list[Any]:
    """Have Arrow number the distinct cells of a long column that repeats itself. All later work is then on those."""
    rows = [row for line, row in sample if line >= layout.first_line and len(row) >= layout.width]
    if len(file.lines) < 2000 or not rows:
        return [pa.string()] * layout.width
    columns = islice(zip(*rows, strict=False), layout.width)
    # Numbers are quick to read as they are, so they must repeat more for it to pay.
    repeating = (len(set(cells)) < (0.3 if is_number(cells[0].strip()) else 0.95) * len(cells) for cells in columns)
    return [_CODED if repeats else pa.string() for repeats in repeating]


def _gather(file: TextFile, layout: TableLayout, separator: str, types: list[Any]) -> tuple[list[Strings], Indices]:
    """Return the data's columns, and each row's line. Arrow parses one block while the next is marked."""
    parsed, lines = [], []
    threads = pa.cpu_count()
    with ThreadPoolExecutor(threads) as pool:
        for rows in _blocks(file, layout, separator):
            text, kept = rows.regular(layout)
            if len(kept):
                parsed.append(pool.submit(_parse, text, separator, types))
                lines.append(kept)
                if len(parsed) > threads:
                    parsed[-threads - 1].result()  # Blocks that wait take memory.
    if not parsed:
        raise unusable(file.name, "has no rows of data.")
    return pa.concat_tables(block.result() for block in parsed).columns, np.concatenate(lines)


def _blocks(file: TextFile, layout: TableLayout, separator: str) -> Iterator["_Rows"]:
    """Yield the data in blocks of whole rows, up to any bad quoting."""
    line, count = layout.first_line, len(file.lines)
    size = max(BLOCK_BYTES, 2**12 * layout.width)
    while line <= count:
        stop = int(np.searchsorted(file.offsets, file.offsets[line - 1] + size))
        rows = _Rows(file.lines[line - 1 : stop], line, separator)
        yield rows
        if endless := rows.first_over(limits.MAX_LINE_BYTES):
            fault = f"starts a row of over {limits.MAX_LINE_BYTES:,} bytes, the limit."
            raise unusable(file.name, fault, "Shorten it, or close its quotation mark.", at=f"line {endless}")
        if rows.misquoted or (rows.unfinished and stop >= count):
            raise _bad_quoting(file.name, rows.next_line)
        line, size = rows.next_line, size * 2 if rows.next_line == line else size


def _parse(text: NDArray[np.uint8], separator: str, types: list[Any]) -> Any:
    """Parse rows of one width into an Arrow table of text. `text` starts with an empty line."""
    names = [str(position) for position in range(len(types))]
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(text)),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=1, block_size=len(text) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), check_utf8=False),
    )


class _Rows:
    """The whole rows in some lines, up to the first with bad quoting. `next_line` is the line after them."""

    def __init__(self, lines: Strings, first_line: int, separator: str) -> None:
        if separator == " ":
            lines = pc.utf8_trim_whitespace(pc.replace_substring(lines, "\t", " "))
            lines = pc.binary_join_element_wise(lines, *strings(["", "\n"]))
        _, offsets, content = lines.buffers()
        offsets = np.frombuffer(offsets, np.int64)[lines.offset :][: len(lines) + 1]
        # An empty line goes first, so that every byte has one before it.
        text = np.concatenate([[np.uint8(LF)], np.frombuffer(content, np.uint8)[offsets[0] : offsets[-1]]])
        offsets = offsets - offsets[0] + 1
        self._text, self._separator = text, separator
        separators = bits.pack(text == ord(separator))
        self._quoted, fault = _settle_quotes(text, separators, separator)
        self._padding = np.zeros_like(separators)
        if separator == " ":
            self._padding = separators & bits.shift(separators, 1) & ~self._quoted
        self._cuts = separators & ~(self._quoted | self._padding)  # The separators that end a cell.

        firsts = np.flatnonzero(~bits.flags_at(self._quoted, offsets - 1) & (offsets <= fault))
        self._bounds, self._lines = offsets[firsts], first_line + firsts[:-1]
        self._widths = bits.count_between(self._cuts, self._bounds) + 1
        self.next_line = first_line + int(firsts[-1])
        self.misquoted = fault < len(text)
        self.unfinished = firsts[-1] < len(lines)
        self._end = fault

    def first_over(self, size: int) -> int | None:
        """Return the line of the first row, whole or not, that reaches this size. Quoted cells may span lines."""
        over = np.diff(self._bounds, append=self._end) >= size
        return int(np.append(self._lines, self.next_line)[over.argmax()]) if over.any() else None

    def records(self) -> list[Record]:
        """Return the rows that are not blank, whatever their widths, by parsing them with each cell on its own line."""
        if not len(self._lines):
            return []
        text = np.where(bits.unpack(self._cuts, len(self._text)), LF, self._text)
        text[self._bounds - 1] = LF
        text = self._without(text, self._padding | (bits.pack(text == CR) & ~self._quoted))
        cells = iter(pc.utf8_ltrim(_parse(text, self._separator, [pa.string()]).column(0), " ").to_pylist())
        rows = (list(islice(cells, width)) for width in self._widths.tolist())
        return [(line, row) for line, row in zip(self._lines.tolist(), rows, strict=True) if filled(row)]

    def regular(self, layout: TableLayout) -> tuple[NDArray[np.uint8], Indices]:
        """Return the rows as plain CSV of the layout's width, and their lines. Blank rows and last blank cells go."""
        text, starts, stops = self._text, self._bounds[:-1], self._bounds[1:]
        letters = bits.pack(text.view(np.int8) > ord("-")) & ~self._cuts
        blank = bits.count_between(letters, self._bounds) == 0  # This rules out nearly every row at little cost.
        blank[blank] = self._blank(starts[blank], stops[blank])
        ragged, long = ~blank & (self._widths < layout.width), ~blank & (self._widths > layout.width)
        tails = starts[:0]
        if long.any():
            cuts = np.flatnonzero(bits.unpack(self._cuts, len(text)))
            tails = cuts[np.searchsorted(cuts, starts[long]) + layout.width - 1]
            ragged[long] = ~self._blank(tails + 1, stops[long])
        if ragged.any():
            raise layout.ragged(self._lines[ragged][0], self._widths[ragged][0])
        dropped = self._padding
        if blank.any() or long.any():
            text[stops[long] - 1] = LF
            dropped = dropped | bits.spans(len(text), np.r_[starts[blank], tails], np.r_[stops[blank], stops[long] - 1])
        return self._without(text, dropped), self._lines[~blank]

    def _without(self, text: NDArray[np.uint8], dropped: Bits) -> NDArray[np.uint8]:
        text = text[: self._bounds[-1]]
        return text[bits.unpack(~dropped, len(text))] if dropped.any() else text

    def _blank(self, starts: Indices, stops: Indices) -> Flags:
        """Whether each of these stretches, which rise, holds only blank cells."""
        if not len(starts):
            return np.zeros(0, bool)
        offsets = np.column_stack([starts, stops]).ravel()
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._text)]
        pieces = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
        pattern = rf"^{_BLANK_CELL}(?:\x{ord(self._separator):02x}{_BLANK_CELL})*$"
        return matches(pieces.take(from_numpy(np.arange(0, len(pieces), 2))), pattern)


def _settle_quotes(text: NDArray[np.uint8], separators: Bits, separator: str) -> tuple[Bits, int]:
    """Flag the bytes inside quotes, and find the first that wrongly follows a closing quote, or else the text's end.

    Where spaces precede an opening quote, the quote is moved before them in `text`. Cells are trimmed later.
    """
    quotes = bits.pack(text == _QUOTE)
    if not quotes.any():
        return quotes, len(text)
    edges = separators | bits.pack(text == LF) | bits.pack(text == CR)
    spaces = bits.pack(text == _SPACE) & ~separators
    leading = bits.spread(edges, spaces, 1)
    may_open = bits.shift(edges | leading, 1)
    quoted = bits.parity(quotes)
    if (quotes & quoted & ~may_open & ~bits.shift(quotes, 1)).any():
        quotes &= ~_plain_quotes(quotes, may_open, len(text))
        quoted = bits.parity(quotes)

    closing = quotes & ~quoted & ~bits.shift(quotes, -1)
    closed = closing | bits.spread(closing, spaces, 1)
    bad = bits.shift(closed, 1) & ~(edges | spaces)
    if (late := quotes & quoted & bits.shift(leading, 1)).any():
        first = bits.spread(late, spaces, -1) & bits.shift(edges, 1)
        text ^= bits.unpack(late | first, len(text)) * np.uint8(_SPACE ^ _QUOTE)
    return quoted, int(bits.unpack(bad, len(text)).argmax()) if bad.any() else len(text)


def _plain_quotes(quotes: Bits, may_open: Bits, size: int) -> Bits:
    """Flag the quotation marks in cells that are not quoted, as in 5'10"."""
    starts, stops = np.flatnonzero(bits.unpack(quotes ^ bits.shift(quotes, 1), size)).reshape(-1, 2).T
    odd, at_edge = (stops - starts) % 2 == 1, bits.flags_at(may_open, starts)
    # An even run of quotes changes nothing. An odd run at a cell's edge opens a cell or closes one.
    # Any other odd run closes a cell or is plain, so what follows it is outside quotes either way.
    flips = np.cumsum(odd & at_edge)
    inside = (flips - np.maximum.accumulate(flips * (odd & ~at_edge))) % 2 == 1
    plain = ~at_edge & ~np.append(False, inside[:-1])
    return bits.spans(size, starts[plain], stops[plain])
