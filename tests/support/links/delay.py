"""A TCP relay that holds all data for half a round trip in each direction, and may limit its rate."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Sequence


@contextlib.contextmanager
def delayed(
    ports: Sequence[int], round_trip: float, host: str = "127.0.0.1", bits_per_second: float | None = None
) -> Iterator[list[int]]:
    """For each loopback port, another on `host` that leads to it slowly.

    All connections share the rate, in each direction. What waits for it stays in the kernel's buffers, as in a tunnel.
    """
    loop, free_at = asyncio.new_event_loop(), [0.0, 0.0]

    async def carry(source: asyncio.StreamReader, target: asyncio.StreamWriter, way: int) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await source.read(1 << 14 if bits_per_second else 1 << 20):
                if bits_per_second:
                    free_at[way] = max(free_at[way], loop.time()) + 8 * len(data) / bits_per_second
                    await asyncio.sleep(free_at[way] - loop.time())
                loop.call_later(round_trip / 2, lambda data=data: target.is_closing() or target.write(data))
        await asyncio.sleep(round_trip)
        target.close()

    async def listen(port: int) -> asyncio.Server:
        async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.suppress(ConnectionError, asyncio.CancelledError), contextlib.closing(writer):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                with contextlib.closing(far_writer):
                    await asyncio.gather(carry(reader, far_writer, 0), carry(far_reader, writer, 1))

        return await asyncio.start_server(connect, host, 0)

    async def close() -> None:
        for server in servers:
            server.close()
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    servers = [loop.run_until_complete(listen(port)) for port in ports]
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield [server.sockets[0].getsockname()[1] for server in servers]
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
