"""Decides what to send again. The broker's acknowledgement is not delivery; the hub's receipt is."""

_CHUNK = 200  # well under Mosquitto's queue of 1,000 for a slow subscriber
_PATIENCE = (3.0, 60.0)  # seconds, at first and at most


class Resender:
    def __init__(self) -> None:
        self._stored = self._chunk_end = self._lost_through = 0
        self._patience = _PATIENCE[0]
        self._due: float | None = None

    def receipt(self, stored: int, last_seq: int, now: float) -> None:
        moved, self._stored = stored != self._stored, stored
        if moved:
            self._patience = _PATIENCE[0]
        if stored >= last_seq:
            self._due, self._lost_through = None, 0
        elif moved and self._chunk_end <= stored < self._lost_through:
            self._due = now  # the last chunk arrived, and more was lost with it
        elif moved or self._due is None:
            self._due = now + self._patience  # the rest may be on its way

    def take(self, last_seq: int, now: float) -> tuple[int, int] | None:
        """The first and last seq to send again. Each answer needs a new receipt, so an absent hub costs nothing."""
        if self._due is None or now < self._due:
            return None
        self._due, self._patience = None, min(2 * self._patience, _PATIENCE[1])
        self._chunk_end, self._lost_through = min(self._stored + _CHUNK, last_seq), last_seq
        return self._stored + 1, self._chunk_end
