"""Follows the wall clock when it is set after the start, as on a machine with no clock battery."""

from appliance.store.database import Store

# The columns that hold a reading of the steady clock. A `next_look` that comes early does no harm.
_READINGS = {
    "captures": ["at"],
    "visits": ["at", "changed_at"],
    "reviews": ["at"],
    "kept": ["at"],
    "patients": ["acuity_at"],
}


class Timekeeper:
    """The missing days passed before the start. So earlier cases grow older, and this morning's do not."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # After a power cut, the last capture may be later than the last saved reading.
        self._began = max(store.clock.now(), store.value("SELECT at FROM captures ORDER BY n DESC LIMIT 1") or 0)

    def follow(self) -> None:
        store = self._store
        if not (seconds := store.clock.uncounted()):
            return
        with store.transaction():
            for table, columns in _READINGS.items():
                for column in columns:
                    store.run(f"UPDATE {table} SET {column} = {column} + ? WHERE {column} > ?", seconds, self._began)
            store.set_all(steady=store.clock.now() + seconds, wall=store.clock.wall())
        store.clock.count(seconds)
        self._began += seconds
