"""A loopback proxy between the coordinator and one party, which a test can cut or silence."""

import contextlib
import selectors
import socket
import threading
import time

from ppsvm_common.net.transport import silence_seconds


class Wire:
    """A fault strikes the connections that are open. New ones get through unless `down` is set."""

    def __init__(self, address):
        host, _, port = address.rpartition(":")
        self.down = False
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._other_end, self._silenced, self._silent_until = {}, [], 0
        self._lock, self._closing = threading.Lock(), False
        self._thread = threading.Thread(target=self._carry, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        self.cut()
        for closable in *self._silenced, self._listener, self._selector:
            closable.close()

    def cut(self):
        """As each end sees the other killed."""
        with self._lock:
            for end in self._detach(list(self._other_end)):
                end.close()

    def silence(self):
        """As each end sees the other frozen, for long enough that a new connection meets it too."""
        with self._lock:
            self._silent_until = time.monotonic() + silence_seconds() / 2
            self._silenced += self._detach(list(self._other_end))

    def _detach(self, ends):
        for end in ends:
            self._selector.unregister(end)
            del self._other_end[end]
        return ends

    def _carry(self):
        while not self._closing:
            for key, _ in self._selector.select(0.05):
                with self._lock:
                    if key.fileobj is self._listener:
                        self._accept()
                    elif key.fileobj in self._other_end:
                        self._forward(key.fileobj, self._other_end[key.fileobj])

    def _accept(self):
        near, _ = self._listener.accept()
        if self.down:
            near.close()
            return
        if time.monotonic() < self._silent_until:
            self._silenced.append(near)
            return
        far = socket.create_connection(self._target)
        self._other_end |= {near: far, far: near}
        for end in near, far:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(end, selectors.EVENT_READ)

    def _forward(self, source, target):
        with contextlib.suppress(ConnectionError):
            if data := source.recv(1 << 16):
                target.sendall(data)
                return
        for end in self._detach([source, target]):
            end.close()
