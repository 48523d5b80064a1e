"""The hub's database, SQLite or PostgreSQL, and its folder of files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from itertools import batched
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from pydantic_core import to_json
from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Executable,
    Table,
    bindparam,
    create_engine,
    event,
    func,
    literal_column,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DatabaseError

from appliance.common.backup_zip import clear_scratch
from appliance.common.databases import does_not_open, refuse_lost_database
from appliance.common.errors import UserError
from hub.config import HubConfig
from hub.tables import appliances

SQLITE_FILE = "hub.db"


def sqlite_engine(path: Path) -> Engine:
    engine = create_engine(
        f"sqlite:///{path}",
        connect_args={"timeout": 30, "isolation_level": None},
        hide_parameters=True,
        max_overflow=40,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        options = connection.get_execution_options()
        # A migration rebuilds tables, and dropping the old one must not cascade.
        connection.exec_driver_sql(f"PRAGMA foreign_keys={not options.get('migrates')}")
        # A writer takes the lock first, which does for SQLite what FOR UPDATE does for PostgreSQL.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")

    return engine


def migrate(engine: Engine, to: str = "head") -> None:
    settings = Config()
    settings.set_main_option("script_location", "hub:migrations")
    with engine.execution_options(writes=True, migrates=True).begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(text("SELECT pg_advisory_xact_lock(8760)"))  # two hubs may start at once
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, to)
        except CommandError as error:
            raise UserError(f"the database was written by a newer fundusbox; upgrade this one ({error})") from error


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that can be given an ON CONFLICT clause."""
    return (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(table)


def put(connection: Connection, table: Table, rows: list[dict[str, Any]], keep: Iterable[str] = ()) -> None:
    """Insert the rows, or replace those with the same primary key, but for the columns to `keep`."""
    if rows:
        statement, key = upsert(connection, table), table.primary_key.columns.keys()
        replaced = {name: statement.excluded[name] for name in rows[0] if name not in (*key, *keep)}
        connection.execute(statement.on_conflict_do_update(index_elements=key, set_=replaced), rows)


def insert_new(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Those whose keys are not taken. PostgreSQL gets them as one document, which halves the cost of a row."""
    statement = upsert(connection, table).on_conflict_do_nothing()
    if connection.dialect.name == "postgresql":
        names = list(rows[0])
        document = func.json_populate_recordset(literal_column(f"NULL::{table.name}"), text("CAST(:rows AS json)"))
        statement = statement.from_select(names, select(document.table_valued(*names)))
        connection.execute(statement, {"rows": to_json(rows).decode()})
    else:
        connection.execute(statement, rows)


def in_parts[T](values: Iterable[T], size: int = 5000) -> Iterator[tuple[T, ...]]:
    """So that no statement grows without limit."""
    return batched(list(values), size, strict=False)


def among(column: Any, values: Iterable[str | None]) -> ColumnElement[bool]:
    """IN, for long lists of ids. As quoted literals they cost far less than as many parameters."""
    condition: ColumnElement[bool] = column.in_(bindparam(None, list(values), expanding=True, literal_execute=True))
    return condition


def lock_clinics(connection: Connection, names: Iterable[str]) -> dict[str, Any]:
    """Their rows, by name. Whoever changes a clinic's records calls this first, so hub processes work side by side."""
    query = select(appliances).where(among(appliances.c.name, set(names))).order_by(appliances.c.name)
    return {row.name: row for row in connection.execute(query.with_for_update(key_share=True))}


class Database:
    def __init__(self, config: HubConfig) -> None:
        self.config, self.folder = config, config.data_dir
        self.images, self.bundles = self.folder / "images", self.folder / "bundles"
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if config.database:
            url = make_url(config.database).set(drivername="postgresql+psycopg")
            self.engine = create_engine(url, pool_pre_ping=True, hide_parameters=True, max_overflow=35)
        else:
            refuse_lost_database(self.folder / SQLITE_FILE, [self.images])
            self.engine = sqlite_engine(self.folder / SQLITE_FILE)
        self._writer = self.engine.execution_options(writes=True)
        steady: dict[str, Any] = {"isolation_level": "REPEATABLE READ"} if config.database else {}
        self._reader = self.engine.execution_options(**steady)
        try:
            migrate(self.engine)
        except DatabaseError as error:
            if not config.database:
                raise does_not_open(self.folder / SQLITE_FILE, error.orig) from error
            raise UserError(f"the database does not open: {str(error.orig).splitlines()[0]}") from error
        for own in (self.images, self.bundles):
            own.mkdir(0o700, exist_ok=True)

    def write(self) -> AbstractContextManager[Connection]:
        return self._writer.begin()

    def snapshot(self) -> Connection:
        """For several queries whose answers must add up."""
        return self._reader.connect()

    def all(self, query: Executable) -> Sequence[Any]:
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    def one(self, query: Executable) -> Any:
        with self.engine.connect() as connection:
            return connection.execute(query).first()

    def run(self, statement: Executable) -> int:
        with self.write() as connection:
            return connection.execute(statement).rowcount

    def scrub(self) -> None:
        """After an erasure: SQLite's write-ahead log still holds the old pages."""
        clear_scratch(self.folder)
        if self.engine.dialect.name == "sqlite":
            with closing(self.engine.raw_connection()) as connection:
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def image_path(self, verdict: str) -> Path:
        return self.images / verdict[:2] / f"{verdict}.jpg"
