"""One MQTT connection, for the appliance and the hub alike. Every wait is bounded."""

import queue
import socket
import threading
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import socks
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from appliance.common.settings import Broker
from appliance.common.tls import client_tls

_TIMEOUT = 15
_MQTT5_TIMEOUT = 3  # amqtt misreads an MQTT 5 greeting, and waits for more instead of refusing it


class Received(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False  # the broker kept it from earlier


class Acknowledged(NamedTuple):
    mid: int
    refusal: str | None  # only MQTT 5 can say that a message was refused


Events = queue.SimpleQueue[Received | Acknowledged | None]  # None only wakes the reader


class Connection:
    """It is never reconnected: paho would resend from memory what the outbox resends from disk.

    Callbacks only put events on a queue, since an exception in one would end paho's loop unseen.
    """

    def __init__(
        self, broker: Broker, client_id: str, events: Events, will: tuple[str, str] | None, version: MQTTProtocolVersion
    ) -> None:
        self.version, self.lost = version, threading.Event()
        self._answered, self._refusal = threading.Event(), "the broker did not answer"
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False
        )
        client.max_inflight_messages, client.connect_timeout = 0, _TIMEOUT
        url = urlsplit(broker.url)
        if url.scheme == "mqtts":
            tls = client_tls(broker.ca_file)
            if broker.cert_file:
                tls.load_cert_chain(broker.cert_file, broker.key_file)
            client.tls_set_context(tls)
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if broker.proxy:
            proxy = urlsplit(broker.proxy)
            client.proxy_set(
                proxy_type=socks.HTTP,
                proxy_addr=proxy.hostname,
                proxy_port=proxy.port,
                proxy_username=unquote(proxy.username or ""),
                proxy_password=unquote(proxy.password or ""),
            )
        if will:
            client.will_set(*will, qos=1, retain=True)

        def on_connect(_client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
            self._refusal = f"the broker refused: {reason}" if reason.is_failure else ""
            self._answered.set()

        def on_disconnect(*_: Any) -> None:
            self.lost.set()
            self._answered.set()
            events.put(None)

        client.on_connect, client.on_disconnect = on_connect, on_disconnect
        client.on_message = lambda _client, _data, message: events.put(
            Received(message.topic, bytes(message.payload), bool(message.retain))
        )
        client.on_publish = lambda _client, _data, mid, reason, _properties: events.put(
            Acknowledged(mid, str(reason) if reason.is_failure else None)
        )
        client.connect(url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883), keepalive=30)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
        self._reader = threading.Thread(target=self._read, name="mqtt", daemon=True)
        self._reader.start()
        if (
            not self._answered.wait(_MQTT5_TIMEOUT if version == MQTTProtocolVersion.MQTTv5 else _TIMEOUT)
            or self._refusal
        ):
            self.close()
            raise ConnectionAbortedError(self._refusal)

    def _read(self) -> None:
        # paho raises on some malformed packets. However its loop ends, the connection is over.
        with suppress(Exception):
            self._client.loop_forever()
        self.lost.set()
        self._answered.set()

    def subscribe(self, topics: list[str]) -> None:
        self._client.subscribe([(topic, 1) for topic in topics])

    def publish(self, topic: str, payload: str, qos: int = 1, retain: bool = False) -> int:
        return self._client.publish(topic, payload, qos, retain).mid

    def close(self) -> None:
        self._client.disconnect()
        self._reader.join(2)


def connect(broker: Broker, client_id: str, events: Events, will: tuple[str, str] | None = None) -> Connection:
    """MQTT 5 if the broker speaks it, else 3.1.1. Raises OSError."""
    try:
        return Connection(broker, client_id, events, will, MQTTProtocolVersion.MQTTv5)
    except ConnectionAbortedError:
        return Connection(broker, client_id, events, will, MQTTProtocolVersion.MQTTv311)
