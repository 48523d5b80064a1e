import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

import appliance
from deploy import synthetic
from tests.support.brokers import Mosquitto
from tests.support.postgres import postgres_server
from tests.support.processes import ROOT, Rig, run

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FUNDUSBOX_DATA", "none"))
    if not (folder / "idrid").is_dir():
        pytest.skip("set FUNDUSBOX_DATA to the folder of public photographs")
    return folder.resolve()


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The tree of release 0.1.0, from the repository's history. Put it first on PYTHONPATH to run it."""
    folder = tmp_path_factory.mktemp("released")
    run("git", "archive", "--output", folder / "tree.tar", "4aa3bff", cwd=ROOT)
    run("tar", "-xf", "tree.tar", cwd=folder)
    # It runs on today's libraries, and amqtt has since given an overridden method one more argument.
    broker = folder / "hub/broker.py"
    broker.write_text(broker.read_text().replace("remote_port: int", "remote_port: int, listener: str"))
    return folder


@pytest.fixture(scope="session")
def screener():
    return appliance.Screener()


@pytest.fixture(scope="session")
def healthy():
    return synthetic.sample()


@pytest.fixture(scope="session")
def disputed(screener):
    return synthetic.disputed(screener)


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as stack:
        yield Rig(tmp_path, stack)


@pytest.fixture
def mosquitto(rig):
    return Mosquitto(rig).start()


@pytest.fixture(scope="session")
def postgres():
    """Makes a new database, and gives its URL."""
    with postgres_server() as new_database:
        yield new_database


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, problems = browser.new_context().new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        yield page
        browser.close()
    assert not problems
