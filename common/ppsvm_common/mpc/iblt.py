"""Counting items across parties by adding arrays, so that no count can be traced to a party.

An invertible Bloom lookup table (Goodrich and Mitzenmacher 2011). An item is a column's number and the keyed
hash of a level. The sum of the parties' sketches is the sketch of the pooled counts, and holds nothing else.
"""

import hashlib
import struct
from collections.abc import Mapping

import numpy as np

from ppsvm_common.arrays import Ring, Shape

Item = tuple[int, int, int]  # Three 32-bit words, so that a word times a count cannot wrap.

# Sizes to try in turn, until the pooled sketch decodes.
SIZES = (1 << 8, 1 << 11, 1 << 14, 1 << 17, 1 << 19)
_COPIES = 4


def iblt_shape(size: int) -> Shape:
    """Each cell of the table sums the count, the item's words times the count, and a check word times the count."""
    return (_COPIES * size, 5)


def make_iblt(counts: Mapping[Item, int], size: int) -> Ring:
    sketch = np.zeros(iblt_shape(size), np.uint64)
    for item, count in counts.items():
        cells, entry = _entry(item, count, size)
        sketch[cells] += np.array(entry, np.uint64)
    return sketch


def decode_iblt(sketch: Ring, size: int) -> dict[Item, int] | None:
    """Peel off the cells that hold one item each. None means that the sketch was too small."""
    sketch = sketch.copy()
    counts: dict[Item, int] = {}
    waiting = np.flatnonzero(sketch[:, 0]).tolist()
    while waiting:
        count, *sums = content = sketch[waiting.pop()].tolist()
        if count == 0 or any(total % count or total // count >> 32 for total in sums):
            continue
        item = (sums[0] // count, sums[1] // count, sums[2] // count)
        cells, entry = _entry(item, count, size)
        if entry == content and item not in counts:
            counts[item] = count
            sketch[cells] -= np.array(entry, np.uint64)
            waiting += cells
    return None if sketch.any() else counts


def _entry(item: Item, count: int, size: int) -> tuple[list[int], list[int]]:
    digest = hashlib.blake2b(struct.pack("<3I", *item), digest_size=4 * (_COPIES + 1)).digest()
    check, *places = struct.unpack(f"<{_COPIES + 1}I", digest)
    cells = [copy * size + place % size for copy, place in enumerate(places)]
    return cells, [count * word for word in (1, *item, check)]
