"""Clients that never finish, and a clinic behind a proxy."""

import base64
import resource
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil

from appliance.common import connections
from appliance.common.serving import new_web_app, serve
from appliance.common.settings import Listener
from deploy.synthetic import jpeg
from tests.support.ends import Hub
from tests.support.pictures import photograph
from tests.support.processes import free_port, listening, until

HALF = b"POST /login HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 999\r\n\r\nname="


def test_half_open_uploads_stop_neither_web_nor_mqtt(rig):
    hub = Hub(rig).start()
    resource.prlimit(hub.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))  # a service's usual limit
    own = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(own[0], 2000), own[1]))
    box = hub.appliance()
    elsewhere = rig.stack.enter_context(socket.create_connection(("127.0.0.1", hub.port), 30, ("127.0.0.2", 0)))
    for _ in range(1200):
        with suppress(ConnectionError):
            rig.stack.enter_context(socket.create_connection(("127.0.0.1", hub.port), 30)).sendall(HALF)
    assert httpx.get(f"{hub.url}/health", timeout=30).status_code == 200
    elsewhere.sendall(b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")  # the quietest of all, but not the flood's
    assert elsewhere.recv(12) == b"HTTP/1.1 200"
    assert psutil.Process(hub.process.pid).num_fds() < 600
    (box.camera / "a.jpg").write_bytes(photograph())
    box.start()
    until(lambda: hub.count("verdicts") == 1)
    assert "Traceback" not in hub.log


def test_a_silent_connection_is_ended_and_a_slow_one_is_not(rig, monkeypatch):
    monkeypatch.setattr(connections, "LONGEST_SILENCE", 4)
    port, stop = free_port(), threading.Event()
    rig.stack.callback(stop.set)
    threading.Thread(target=serve, args=(new_web_app("hub.web", 999), Listener(port=port), stop), daemon=True).start()
    until(lambda: listening(port))
    silent, slow = (rig.stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)) for _ in range(2))
    for byte in b"GET / HTTP/1.1\r\nHost: a\r\n\r\n":
        slow.sendall(bytes([byte]))
        stop.wait(0.25)
    assert (silent.recv(12), slow.recv(12)) == (b"", b"HTTP/1.1 404")


class Proxy(socketserver.StreamRequestHandler):
    """Demands a password."""

    rbufsize = 0

    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
        if base64.b64encode(b"clinic:p@ss") not in head:
            return
        method, target = head.decode().split()[:2]
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        self.server.ports.add(port)
        with socket.create_connection(("127.0.0.1", port)) as far:
            if method == "CONNECT":
                self.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                path = "/" + target.split("/", 3)[3]
                far.sendall(head.replace(target.encode(), path.encode(), 1) + b"Connection: close\r\n\r\n")
            threading.Thread(target=relay, args=(self.connection, far), daemon=True).start()
            relay(far, self.connection)


def relay(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


def test_results_and_images_go_through_a_proxy(rig, disputed):
    proxy = rig.stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy))
    proxy.daemon_threads, proxy.ports = True, set()
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    rig.stack.callback(proxy.shutdown)
    hub, link = Hub(rig).start(), {"proxy": f"http://clinic:p%40ss@127.0.0.1:{proxy.server_address[1]}"}
    box = hub.appliance(hub=link, mqtt=link)
    (box.camera / "a.jpg").write_bytes(jpeg(disputed))
    box.start()
    until(lambda: list(hub.database.images.rglob("*.jpg")))
    assert proxy.ports == {hub.port, hub.mqtt_port}
    box.stop()
    box.configure(mqtt={"proxy": link["proxy"].replace("p%40ss", "wrong")})
    assert "FAIL  broker  the proxy refused" in box.command("check", expect=1).stdout
