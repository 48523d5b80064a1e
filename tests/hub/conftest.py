import itertools

import pytest
from fastapi.testclient import TestClient

from hub import accounts, enrolment, service
from hub.config import HubConfig
from hub.database import Database
from hub.web.app import create_app
from tests.support.clinics import Clinic
from tests.support.records import PASSWORD


@pytest.fixture(params=["sqlite", "postgresql"])
def new_config(request, tmp_path):
    numbers = itertools.count()

    def make():
        url = request.getfixturevalue("postgres")() if request.param == "postgresql" else None
        return HubConfig(data_dir=tmp_path / f"hub{next(numbers)}", database=url, time_zone="UTC")

    return make


@pytest.fixture
def new_database(new_config):
    made = []

    def make(config=None):
        made.append(Database(config or new_config()))
        return made[-1]

    yield make
    for database in made:
        database.engine.dispose()


@pytest.fixture
def database(new_database):
    database = new_database()
    service.new_epoch(database)
    database.secrets = {name: enrolment.enrol(database, name) for name in ("clinic-a", "clinic-b")}
    return database


@pytest.fixture
def client(database):
    """`client()` is a stranger, `client("clinic-a")` an appliance, and any other name a person, logged in."""
    app = create_app(database)

    def make(name=None):
        own = TestClient(app, follow_redirects=False)
        if name in database.secrets:
            own.auth = (name, database.secrets[name])
        elif name:
            accounts.set_user(database, name, PASSWORD, doctor=name != "manager", manager=name == "manager")
            own.post("/login", data={"name": name, "password": PASSWORD})
            own.csrf = accounts.user_of(database, own.cookies["fundusbox_session"]).csrf
        return own

    return make


@pytest.fixture
def clinic():
    return Clinic()


@pytest.fixture
def manager(client):
    return client("manager")
