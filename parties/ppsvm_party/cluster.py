"""Run this party's sums on its own Dask cluster. The workers get encoded rows; the noise and masks stay here."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ppsvm_common.arrays import Indices
from ppsvm_common.errors import BadInput, MachineFault
from ppsvm_common.net.dask_cluster import check_releases, connected, failures_of
from ppsvm_common.sums.local_rows import Part, TileMaker, TilesInMemory
from ppsvm_common.sums.mapped_rows import MappedRows
from ppsvm_common.sums.queries import Features, RowSum

if TYPE_CHECKING:
    from distributed import Client

_SETTING = "dask in party.toml"


class TilesOnCluster:
    """Each tile is mapped once, and stays with the workers until the next map."""

    def __init__(self, client: "Client", address: str, query: Features, classes: int) -> None:
        self._client, self._address, self._query, self._classes = client, address, query, classes
        self._tiles = dict[Hashable, Any]()

    def totals(self, query: RowSum, parts: Iterable[Part]) -> Iterator[Indices]:
        with _own_fault(), failures_of(self._address, _SETTING):
            asked = self._send(query)
            totals = [
                self._client.submit(MappedRows.total, self._mapped(part), asked, rows, pure=False)
                for part in parts
                for rows in part.runs
            ]
            for total in totals:
                yield total.result()

    def _mapped(self, part: Part) -> Any:
        if part.tile not in self._tiles:
            (tile,) = self._client.scatter([part.source()], hash=False)
            self._tiles[part.tile] = self._client.submit(MappedRows.of, self._map, self._classes, tile, pure=False)
        return self._tiles[part.tile]

    @functools.cached_property
    def _map(self) -> Any:
        return self._send(self._query)

    def _send(self, query: Features | RowSum) -> Any:
        return self._client.scatter([query], hash=False, broadcast=True)[0]


@contextlib.asynccontextmanager
async def own_cluster(address: str | None) -> AsyncIterator[TileMaker]:
    """Check the cluster before anything is charged. With no address, the tiles stay in this process."""
    stack = contextlib.ExitStack()
    try:
        yield await asyncio.to_thread(_connect, stack, address) if address else TilesInMemory
    finally:
        if address:
            await asyncio.to_thread(stack.close)


def check_cluster(address: str) -> None:
    with contextlib.ExitStack() as stack:
        _connect(stack, address)


def _connect(stack: contextlib.ExitStack, address: str) -> TileMaker:
    with _own_fault():
        client = stack.enter_context(connected(address, _SETTING))
        check_releases(client, address, _SETTING)
    return functools.partial(TilesOnCluster, client, address)


@contextlib.contextmanager
def _own_fault() -> Iterator[None]:
    """The coordinator is not told the cluster's addresses."""
    try:
        yield
    except BadInput as error:
        public = 'its Dask cluster cannot be used. Its operator should run "ppsvm check".'
        raise MachineFault(error.cause, error.remedy, public=public) from None
