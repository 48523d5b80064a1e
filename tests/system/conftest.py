"""A hub and browsers that the tests of the doctor's pages share."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright
from sqlalchemy import delete

from hub import tables as t
from hub.doctor.tables import holds
from tests.support.doctor import Desk, clinic_is_online
from tests.support.ends import Hub
from tests.support.grading_room import staffed
from tests.support.processes import Rig, program


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory):
    with ExitStack() as stack:
        yield staffed(Hub(Rig(tmp_path_factory.mktemp("doctor"), stack)))


@pytest.fixture
def hub(shared_hub):
    for table in (t.verdicts, t.visits, t.orders, t.access_log, holds):
        shared_hub.database.run(delete(table))
    shutil.rmtree(shared_hub.database.images)
    shared_hub.database.images.mkdir()
    clinic_is_online(shared_hub.database)
    return shared_hub


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def desk(hub, browser):
    """Seats a doctor at a browser of their own."""
    problems = []

    def seat(name="first", url=hub.url, **device):
        page = browser.new_context(**device).new_page()
        page.set_default_timeout(60_000)
        # A message that fades keeps its text, so that a slow machine can still read it.
        page.add_init_script("addEventListener('animationend', event => event.stopPropagation(), true)")
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        return Desk(page, url, name)

    yield seat
    for context in browser.contexts:
        context.close()
    assert not problems
