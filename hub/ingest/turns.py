"""Clinics take turns, so that one clinic's flood, or its large messages, hold up no other."""

from collections import Counter, defaultdict, deque

from appliance.common.mqtt import Received
from appliance.protocol.messages import MAX_MESSAGE_BYTES

_BATCH = 2000  # messages
_TURN = MAX_MESSAGE_BYTES // 2  # bytes of one clinic, after which a batch takes no more of it
_MOST_WAITING = 64 * 1024**2  # bytes of one clinic; what is dropped has no receipt, and so comes again


class Turns:
    def __init__(self) -> None:
        self._waiting: dict[str, deque[Received]] = defaultdict(deque)
        self._bytes: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, received: Received) -> None:
        device = received.topic.split("/")[1]
        if self._bytes[device] < _MOST_WAITING:
            self._waiting[device].append(received)
            self._bytes[device] += len(received.payload)

    def next_batch(self) -> list[Received]:
        batch: list[Received] = []
        for device in list(self._waiting):
            own, taken = self._waiting.pop(device), 0
            while own and taken < _TURN and len(batch) < _BATCH:
                batch.append(own.popleft())
                taken += len(batch[-1].payload)
            self._bytes[device] -= taken
            if own:
                self._waiting[device] = own  # at the back
            if len(batch) >= _BATCH:
                break
        return batch
