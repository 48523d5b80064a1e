"""A hub that version 0.1.0 wrote opens whole."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine, inspect, select, text
from sqlalchemy.exc import IntegrityError

from hub import accounts, backup, ingest
from hub.tables import metadata
from tests.support.records import PASSWORD, an_id, at_hub, column, verdict


def rows(engine):
    tables = MetaData()
    tables.reflect(engine)
    with engine.connect() as connection:
        return {name: connection.execute(select(table)).mappings().all() for name, table in tables.tables.items()}


def check_results(database):
    assert column(database, "SELECT outcome || ' ' || status FROM results ORDER BY patient_number") == [
        "refer final",  # an audit found disease, and the clinic has not heard
        "refer amended",
        "review preliminary",
        "refer preliminary",
    ]
    assert column(database, "SELECT weight FROM audits WHERE NOT agreed") == [20]
    assert column(database, "SELECT name FROM appliances WHERE refers_mild") == ["clinic-a"]
    assert accounts.log_in(database, "doctor", PASSWORD, "127.0.0.1")
    assert at_hub(database, verdict(19), verdict(13, seq=13)) == {"clinic-a": 20}
    assert an_id(13) not in column(database, "SELECT id FROM verdicts")


def test_a_released_hub_and_its_backup_lose_nothing(released, new_config, new_database, tmp_path):
    config = new_config()
    script = Path(__file__).with_name("write_released_hub.py")
    command = [sys.executable, script, config.data_dir, config.database or "", tmp_path / "backup.zip"]
    subprocess.run(command, check=True, cwd=released, env=os.environ | {"PYTHONPATH": str(released)})
    url = (config.database or f"sqlite:///{config.data_dir}/hub.db").replace("postgresql", "postgresql+psycopg", 1)
    before = rows(old := create_engine(url))
    old.dispose()
    assert [row["version_num"] for row in before.pop("alembic_version")] == ["0001"]

    database = new_database(config)
    ingest.catch_up(database)
    after = rows(database.engine)
    # What must go: a removed user's session, and all that names the erased patient. Audits are worked out anew.
    gone = ("gone", an_id("patient 4"), an_id(13))
    for table in before.keys() - {"audits"}:
        kept = [row for row in before[table] if table == "erased" or not any(word in str(row) for word in gone)]
        shared = [key for key in (kept[0] if kept else []) if key in after[table][0]]
        if table != "cases":  # grouped by visit since
            assert all(any(all(row[key] == new[key] for key in shared) for new in after[table]) for row in kept), table
    assert {row["id"] for row in after["cases"]} == {row["id"] for row in before["cases"]}
    assert len(after["access_log"]) == len(before["access_log"])
    assert an_id("patient 4") not in json.dumps(after, default=str)
    assert not any(an_id("patient 4").encode() in file.read_bytes() for file in config.data_dir.glob("hub.db*"))
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    check_results(database)

    restored = new_database()
    with (tmp_path / "backup.zip").open("rb") as source:
        backup.restore(restored, source)
    check_results(restored)
    assert restored.image_path(an_id(7)).exists()


def test_the_migrations_give_the_checks_that_the_code_states(database):
    for name, table in metadata.tables.items():
        stated = {one.name for one in table.constraints if hasattr(one, "sqltext")}
        assert {one["name"] for one in inspect(database.engine).get_check_constraints(name)} == stated


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE verdicts SET device = 'nobody'",
        "UPDATE verdicts SET outcome = 'fine'",
        "UPDATE verdicts SET captured = NULL",
        "DELETE FROM appliances",
        "INSERT INTO sessions VALUES ('hash', 'nobody', 'csrf', 1)",
    ],
)
def test_the_schema_holds_the_rules(database, statement):
    at_hub(database, verdict(1))
    with pytest.raises(IntegrityError):
        database.run(text(statement))
