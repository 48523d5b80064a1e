"""The hub in one zip file, and back. The snapshot is SQLite, so a backup also moves a hub to PostgreSQL."""

from typing import BinaryIO

from sqlalchemy import Engine, delete, func, insert, select

from appliance.common.backup_zip import Setup, pack, scratch_folder, unpack
from appliance.common.errors import UserError
from hub import acl, backup_alarm, ingest, log
from hub import tables as t
from hub.database import SQLITE_FILE, Database, migrate, sqlite_engine
from hub.doctor.tables import metadata


def _copy(source: Engine, target: Engine) -> None:
    with source.connect() as reading, target.execution_options(writes=True).begin() as writing:
        if source.dialect.name == "postgresql":
            reading.execution_options(isolation_level="REPEATABLE READ")
        for table in reversed(metadata.sorted_tables):
            writing.execute(delete(table))
        for table in metadata.sorted_tables:
            for rows in reading.execute(select(table).execution_options(yield_per=2000)).mappings().partitions():
                writing.execute(insert(table), list(map(dict, rows)))
            if target.dialect.name == "postgresql" and "n" in table.c:
                writing.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "n"), func.max(table.c.n))))


def back_up(database: Database, out: BinaryIO, setup: Setup | None = None) -> None:
    """Safe while the hub runs."""
    with scratch_folder(database.folder) as scratch:
        snapshot = sqlite_engine(scratch / SQLITE_FILE)
        migrate(snapshot)
        _copy(database.engine, snapshot)
        snapshot.dispose()
        pack(out, scratch / SQLITE_FILE, database.folder, ("images", "bundles"), setup)
    log.record(database, log.COMMAND_LINE, backup_alarm.MADE)


def restore(database: Database, source: BinaryIO) -> None:
    if any(database.one(select(table)) for table in (t.appliances, t.users)):
        raise UserError("this hub already holds data; restore into a new data folder and an empty database")
    with unpack(source, SQLITE_FILE, database.folder) as path:
        snapshot = sqlite_engine(path)
        migrate(snapshot)
        _copy(snapshot, database.engine)
        snapshot.dispose()
    log.record(database, log.COMMAND_LINE, "restored a backup")
    ingest.catch_up(database)
    acl.write_mosquitto_files(database)
