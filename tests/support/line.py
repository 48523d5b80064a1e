"""A loopback relay that plays the clinic's line: it can be cut or slowed, and it records what crosses."""

import socket
import threading
import time
from contextlib import suppress

from tests.support.processes import free_port


class Line:
    def __init__(self, rig, target, record=True):
        self.port, self.target, self.record = free_port(), target, record
        self.up, self.bytes_per_second, self.cut_after = True, None, None
        self.sent, self._open = bytearray(), []
        self._server = socket.create_server(("127.0.0.1", self.port))
        rig.stack.callback(self._close, self._server)
        rig.stack.callback(self.cut)
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.up = False
        while self._open:
            self._close(self._open.pop())

    @staticmethod
    def _close(end):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()

    def _accept(self):
        with suppress(OSError):
            while near := self._server.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", self.target)) if self.up else None
                except OSError:
                    far = None
                if far is None:
                    near.close()
                    continue
                self._open += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, outward):
        with suppress(OSError):
            while chunk := source.recv(16384):
                if outward and self.record:
                    self.sent += chunk
                if self.cut_after and len(self.sent) > self.cut_after:
                    self.cut_after = None
                    self.cut()
                if rate := self.bytes_per_second:
                    time.sleep(len(chunk) / rate)
                sink.sendall(chunk)
        self._close(source)
        self._close(sink)
