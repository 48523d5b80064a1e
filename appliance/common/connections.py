"""Limits on a web server's connections, kept at its sockets so that they also hold during a TLS handshake."""

import gc
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any

# With the few that are closing, this stays far below 1,024: the usual limit on open files, and select()'s.
MOST_CONNECTIONS = 400
_MOST_CLOSING = 100
LONGEST_SILENCE = 60  # seconds with no byte in either direction


class _Connection(socket.socket):
    """Notes when it last carried data. These are the calls that asyncio makes."""

    host = ""
    active_at = 0.0
    ended = False

    def recv(self, *arguments: Any) -> bytes:
        self.active_at = time.monotonic()
        return super().recv(*arguments)

    def recv_into(self, *arguments: Any, **options: Any) -> int:
        self.active_at = time.monotonic()
        return super().recv_into(*arguments, **options)

    def send(self, *arguments: Any) -> int:
        self.active_at = time.monotonic()
        return super().send(*arguments)

    def sendmsg(self, *arguments: Any) -> int:
        self.active_at = time.monotonic()
        return super().sendmsg(*arguments)

    def end(self) -> None:
        """The server sees the client leave, and cleans up as it always does."""
        self.ended = True
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)


class LimitedListener(socket.socket):
    """When it is full, the address with the most connections loses its quietest, so a newcomer always gets in."""

    def __init__(self, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__(fileno=socket.create_server((host, port), family=family).detach())
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connections: list[_Connection] = []
        self._lock, self._accepted = threading.Lock(), 0

    def accept(self) -> tuple[socket.socket, Any]:
        with self._lock:
            self._connections = [one for one in self._connections if one.fileno() >= 0]
            if len(self._connections) >= MOST_CONNECTIONS + _MOST_CLOSING:
                raise BlockingIOError  # asyncio closes those that have ended, and then asks again
            plain, address = super().accept()
            if len(live := [one for one in self._connections if not one.ended]) >= MOST_CONNECTIONS:
                held = Counter(one.host for one in live)
                min(live, key=lambda one: (-held[one.host], one.active_at)).end()
            connection = _Connection(fileno=plain.detach())
            connection.host, connection.active_at = address[0], time.monotonic()
            self._connections.append(connection)
            self._accepted += 1
            if self._accepted % MOST_CONNECTIONS == 0:
                gc.collect()  # each failed TLS handshake leaves 256 KB in a cycle, which Python is slow to look for
            return connection, address

    def end_silent(self) -> None:
        with self._lock:
            for connection in self._connections:
                if time.monotonic() - connection.active_at > LONGEST_SILENCE:
                    connection.end()
