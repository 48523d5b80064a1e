"""The embedded broker: amqtt, with the hub's accounts and topic rules. For trials on loopback only."""

import asyncio
import logging
import secrets
import struct
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any

from amqtt.adapters import BufferReader
from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.errors import AMQTTError, BrokerError, MQTTError, NoDataError
from amqtt.mqtt.packet import MQTTFixedHeader
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from paho.mqtt.client import topic_matches_sub

from appliance.common.errors import UserError
from hub import acl, enrolment
from hub.database import Database

for _name in ("amqtt", "transitions"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)  # it logs an error for each client that tries MQTT 5 first
_LONGEST_GREETING = 8192
_ROLE_CACHED_FOR = 2  # seconds; a revocation reaches open connections within this


class _GuardedBroker(Broker):
    """amqtt's plugins leave three gaps, which these overrides close.

    It looks a session up by client id before checking the password, and it applies no topic rule to a
    last will or to retained messages.
    """

    def __init__(self, database: Database, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._database = database
        self._roles: dict[str, tuple[float, str | None]] = {}

    def _may(self, name: str, access: str, topic: str) -> bool:
        if self._roles.get(name, (0, None))[0] < time.monotonic():
            role = "hub" if name in enrolment.HUB_USERS else enrolment.role_of(self._database, name)
            self._roles[name] = (time.monotonic() + _ROLE_CACHED_FOR, role)
        role = self._roles[name][1]
        return role is not None and any(
            topic_matches_sub(allowed, topic) for allowed in acl.permissions(name, role)[access]
        )

    async def _initialize_client_session(self, reader: Any, writer: Any, *_: Any) -> tuple[Any, Any]:
        try:
            async with asyncio.timeout(20):
                header = await MQTTFixedHeader.from_stream(reader)
                if header is None or header.remaining_length > _LONGEST_GREETING:
                    raise NoDataError("no greeting")
                # Read from a buffer, an MQTT 5 greeting is refused at once; from the socket, amqtt would wait for more.
                greeting = BufferReader(header.to_bytes() + await reader.read(header.remaining_length))
                handler, session = await BrokerProtocolHandler.init_from_connect(greeting, writer, self.plugins_manager)
        except (AMQTTError, MQTTError, NoDataError, OSError, EOFError, struct.error) as error:
            with suppress(OSError):
                await writer.close()
            raise AMQTTError(error) from error
        # No session is ever resumed or taken over. Receipts make up for what a lasting one would keep.
        session.client_id, session.clean_session, session.parent = secrets.token_hex(8), True, 0
        return handler, session

    async def _authenticate(self, session: Any, _: Any) -> bool:
        name = session.username or ""
        return enrolment.authenticate(self._database, name, session.password or "") and (
            not session.will_flag or self._may(name, "write", session.will_topic)
        )

    async def _handle_client_session(self, reader: Any, writer: Any, client_session: Any, *rest: Any) -> None:
        try:
            await super()._handle_client_session(reader, writer, client_session, *rest)
        finally:
            await self._delete_session(client_session.client_id)

    async def _handle_disconnect(self, client_session: Any, *rest: Any) -> None:
        # The will of a connection that its appliance has already replaced would report it offline.
        same_user = [session for session, _ in self._sessions.values() if session.username == client_session.username]
        if any(other.transitions.is_connected() for other in same_user[same_user.index(client_session) + 1 :]):
            client_session.will_flag = False
        await super()._handle_disconnect(client_session, *rest)

    async def _topic_filtering(self, session: Any, topic: str, action: Any) -> bool:
        # Any filter may be subscribed to; each delivery is checked, as Mosquitto does it.
        return bool(action == Action.SUBSCRIBE) or self._may(
            session.username, "write" if action == Action.PUBLISH else "read", topic
        )

    async def _publish_retained_messages_for_subscription(self, subscription: tuple[str, int], session: Any) -> None:
        pattern, qos = subscription
        if any(subscriber is session for subscriber, _ in self._subscriptions.get(pattern, [])):
            for topic in list(self._retained_messages):
                if topic_matches_sub(pattern, topic) and self._may(session.username, "read", topic):
                    await super()._publish_retained_messages_for_subscription((topic, qos), session)


@contextmanager
def embedded_broker(database: Database) -> Iterator[str]:
    """Runs in a thread. Yields a loopback URL for the hub's own connection, which needs no certificate."""
    listener = database.config.broker
    public: dict[str, Any] = {
        "bind": f"[{listener.host}]:{listener.port}" if ":" in listener.host else f"{listener.host}:{listener.port}"
    }
    if listener.cert_file:
        public |= {"ssl": True, "certfile": str(listener.cert_file), "keyfile": str(listener.key_file)}

    async def start() -> Any:
        broker = _GuardedBroker(
            database, {"listeners": {"default": {"bind": "127.0.0.1:0"}, "public": public}, "plugins": {}}
        )
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        broker = asyncio.run_coroutine_threadsafe(start(), loop).result(30)
    except BrokerError as error:
        raise UserError(f"the embedded broker cannot listen on {public['bind']}: {error.__cause__ or error}") from error
    try:
        yield f"mqtt://127.0.0.1:{broker._servers['default'].instance.sockets[0].getsockname()[1]}"
    finally:
        wait([asyncio.run_coroutine_threadsafe(broker.shutdown(), loop)], timeout=3)
