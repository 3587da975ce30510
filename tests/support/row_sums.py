"""Sums over rows without their noise, in the clear and on shares."""

import dataclasses
import itertools
from unittest import mock

import numpy as np

from ppsvm_common.compute.ring import from_ring
from ppsvm_common.data.blocks import Block, LocalData
from ppsvm_common.net.prg import KEY_BYTES, Prg
from ppsvm_common.options import Kernel
from ppsvm_common.sums.local_rows import LocalRows, WholeRows
from ppsvm_common.sums.queries import Features, Gradient
from ppsvm_common.sums.shared_rows import SharedRows
from tests.support.memory import run_program
from tests.support.secure_jobs import partition


def linear_map(projection):
    return Features(kernel=Kernel(name="linear"), landmarks=np.zeros((0, len(projection) - 1)), projection=projection)


def _grouped(data, groups):
    return data if groups is None else dataclasses.replace(data, groups=groups[data.label_rows])


def in_the_clear(cells, labels, classes, features, queries, blanked=None, groups=None):
    """At a party that holds the rows in two tables. The other rows keep their positions if one is `blanked`."""
    rows, columns = np.setdiff1d(np.arange(len(cells)), [blanked] if blanked is not None else []), cells.shape[1]
    blocks = [Block(held, np.arange(columns), cells[held]) for held in (rows[rows % 3 > 0], rows[rows % 3 == 0])]
    data = LocalData(blocks, rows, labels[rows].astype(float), np.ones(len(rows)))
    local = LocalRows(WholeRows.of(_grouped(data, groups), len(cells)), classes, features)
    return [from_ring(local.total(query), query.bits) for query in queries]


def on_shares(cells, labels, classes, features, queries, split="vertical", parties=2, keys=0, groups=None, steps=1):
    """Truncation rounds by the masks, so only sums under the same `keys` can be compared row for row.

    A gradient's slopes are rounded at random too, so it is the mean over so many `steps`.
    """
    holdings, layouts = partition(cells, labels, split, parties)
    asked = [(query, steps if isinstance(query, Gradient) else 1) for query in queries]

    async def program(engine):
        own = layouts if engine.is_coordinator else _grouped(holdings[engine.role.index], groups)
        with np.errstate(all="ignore"):
            rows = await SharedRows.share(engine, own, len(cells), classes, features, groups is not None)
        shares = [sum([await rows.total(query) for _ in range(count)]) for query, count in asked]
        if not engine.is_coordinator:
            await engine.role.flush()
        return shares

    numbers = itertools.count(keys << 16)
    with mock.patch.object(Prg, "fresh", lambda: Prg(next(numbers).to_bytes(KEY_BYTES))):
        by_query = zip(*run_program(program, parties), strict=True)
    return [from_ring(sum(shares), query.bits) / count for (query, count), shares in zip(asked, by_query, strict=True)]
