"""Loopback ports for the daemons of a local study."""

import errno
import secrets
import socket

from ppsvm_common.errors import BadInput

# Below the range of outgoing connections, so that none of those takes a port before its daemon starts.
PORTS = range(15000, 32000)


def free_ports(count: int) -> list[int]:
    """Pick unused ports, which no other local study will pick while their daemons start."""
    ports: list[int] = []
    while len(ports) < count:
        port = secrets.choice(PORTS)
        try:
            _reserve(port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise BadInput(f"cannot listen on the loopback address: {error.strerror}.") from None
        else:
            ports.append(port)
    return ports


def _reserve(port: int) -> None:
    """Leave the port in TCP's TIME_WAIT, which lasts about a minute.

    Meanwhile only a socket with SO_REUSEADDR can bind it: a daemon's can, and the one here cannot.
    """
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", port))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.listen()
        with socket.create_connection(("127.0.0.1", port)):
            listener.accept()[0].close()  # The end that closes first is the one that waits.
