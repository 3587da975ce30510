"""The public plan for assembling the Gram matrix A A' from a random sketch A A' P (a randomised range finder)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.data.columns import Column
from ppsvm_common.data.encoding import Encoding, Summary
from ppsvm_common.errors import BadInput
from ppsvm_common.net.prg import Prg
from ppsvm_common.options import Kernel
from ppsvm_common.steps import Step

# A A' has rank d at most, so d + 16 random columns of P determine it, and do so stably.
SPARE_COLUMNS = 16
# Eigenvalues of P' A A' P below this fraction of the largest are rounding noise.
EIGENVALUE_FLOOR = 1e-13
# Cells fit this many bits, so that float64 sums a tile of 2^16 of them exactly.
CELL_BITS = 36
# By Hoeffding's inequality, a sum with random signs passes 12 times its norm with probability under 2^-100.
_TAIL = 12


class SketchMatrix:
    """Random signs that every member derives for itself, or the identity where that is narrower."""

    def __init__(self, rows: int, features: int, public: Prg) -> None:
        self.rows = rows
        self.width = min(rows, features + SPARE_COLUMNS)
        self._bits = public.draw("sketch", (rows, -(-self.width // 64))).view(np.uint8)

    def at(self, rows: Indices | slice) -> Floats:
        if self.width == self.rows:
            return np.equal.outer(np.arange(self.rows)[rows], np.arange(self.rows)).astype(np.float64)
        signs = np.unpackbits(self._bits[rows], axis=1, count=self.width).view(np.int8)
        return (2 * signs - 1).astype(np.float64)


@dataclass(frozen=True)
class GramPlan:
    sketch: SketchMatrix
    features: int
    fraction_bits: int
    joint: Indices  # The features that several parties hold.

    @classmethod
    def make(
        cls, summary: Summary, columns: Sequence[Column], kernel: Kernel, public: Prg, new: tuple[int, int] = (0, -64)
    ) -> Self:
        """`new` is the number of rows to be scored, which go below the table, and the bound on their cells in bits."""
        new_rows, new_bound_bits = new
        summary = summary.model_copy(update={"bound_bits": max(new_bound_bits, summary.bound_bits)})
        encoding, bits = summary.encoding, _fraction_bits(summary, kernel, new_rows)
        sketch = SketchMatrix(summary.rows + new_rows, encoding.features, public)
        return cls(sketch, encoding.features, bits, _joint_features(encoding, columns))

    def tiles(self) -> Iterator[slice]:
        """Yield the runs of rows in which shares travel."""
        return row_tiles(self.sketch.rows, max(self.sketch.width, self.features), 1 << 18)


def gram_step(encoding: Encoding, columns: Sequence[Column]) -> Step:
    """Where every column has one holder, the parties' local Gram matrices add up, and no masked product is needed."""
    return Step.MASKED_PRODUCT if len(_joint_features(encoding, columns)) else Step.LOCAL_GRAM


def _joint_features(encoding: Encoding, columns: Sequence[Column]) -> Indices:
    return encoding.features_of([index for index, column in enumerate(columns) if len(column.holders) > 1])


def _fraction_bits(summary: Summary, kernel: Kernel, new_rows: int) -> int:
    """Return the most fraction bits that keep A A' P in range. Refuse a table whose detail they would lose."""
    encoding = summary.encoding
    largest_row = encoding.row_square_bound(summary.bound_bits, new_rows=True)
    energy = summary.rows * float(encoding.mean_squares().sum()) + new_rows * largest_row
    if energy == 0:
        return 0
    # An entry is a_i' A' p, and |A a_i| is at most |a_i| times the Frobenius norm of A.
    largest_entry = _TAIL * math.sqrt(min(largest_row, energy) * energy)
    bits = min(math.floor((62 - math.log2(largest_entry)) / 2), CELL_BITS - summary.bound_bits)

    if kernel.name == "linear":
        spreads = [
            column.deviation / encoding.shift_and_divisor(column)[1] if column.kind == "number" else 1.0
            for column in encoding.columns
        ]
        detail = min(filter(None, spreads), default=math.inf)
    else:
        detail = 1 / math.sqrt(kernel.gamma) / 8
    dropped = math.sqrt(EIGENVALUE_FLOOR * energy / (summary.rows + new_rows))
    if 2.0**-bits > detail / 256 or dropped > detail / 16:
        advice = "Use --scale standard." if encoding.scale == "none" else "Lower --gamma, or correct extreme cells."
        advice = "Correct extreme cells in the rows to score." if new_rows else advice
        raise BadInput(
            f"The cells reach 2^{summary.bound_bits} while differences of {detail:.2g} matter to this kernel: more "
            "range than 64-bit arithmetic holds.",
            advice,
            public=True,
        )
    return bits
