"""How long a doctor waits, in a real browser, with 12-megapixel photographs."""

import time

import numpy as np
from playwright.sync_api import sync_playwright

from hub import accounts
from tests.benchmarks.common import twelve_megapixels
from tests.support.doctor import Desk, add_visit, clinic_is_online
from tests.support.ends import Hub
from tests.support.postgres import postgres_server
from tests.support.processes import program
from tests.support.records import PASSWORD

# Notes the time from the last Enter until a frame has been drawn with both eyes of another visit in it.
_STOPWATCH = """() => {
  window.waits = [];
  let pressed, before;
  addEventListener("keydown", ({ key, timeStamp }) => {
    if (key === "Enter") [pressed, before] = [timeStamp, document.getElementById("case")];
  }, true);
  addEventListener("viewed", () => {
    const form = document.getElementById("case");
    if (!before || form === before || form.querySelectorAll(".photo img").length < 2) return;
    before = null;
    requestAnimationFrame(() => setTimeout(() => waits.push(performance.now() - pressed)));
  });
}"""


def _hub(rig, visits, database):
    url = rig.stack.enter_context(postgres_server(durable=True))() if database == "postgresql" else None
    hub, images = Hub(rig, database=url), [path.read_bytes() for path in twelve_megapixels()[: 2 * visits]]
    hub.enrol("clinic-a")
    clinic_is_online(hub.database)
    accounts.set_user(hub.database, "doctor", PASSWORD, doctor=True)
    ids = [add_visit(hub.database, n, images=images[2 * n : 2 * n + 2]) for n in range(visits)]
    browser = rig.stack.enter_context(sync_playwright()).chromium.launch(executable_path=program("chromium"))
    return hub.start(), browser, ids


def _desk(hub, browser, megabits, round_trip_ms):
    page = browser.new_context(viewport={"width": 1366, "height": 768}).new_page()
    rate, line = megabits * 125_000, page.context.new_cdp_session(page)
    line.send("Network.enable")
    line.send(
        "Network.emulateNetworkConditions",
        {"offline": False, "latency": round_trip_ms, "downloadThroughput": rate, "uploadThroughput": rate},
    )
    return Desk(page, hub.url, "doctor")


def next_visit(rig, visits=20, database="sqlite"):
    """From Enter until both eyes of the next visit are drawn, at 50 Mbit/s and 20 ms, after 2 s on each visit."""
    hub, browser, ids = _hub(rig, int(visits) + 1, database)
    desk = _desk(hub, browser, 50, 20).start()
    desk.page.evaluate(_STOPWATCH)
    for done, visit in enumerate(ids[:-1], 1):
        desk.shows(visit).press("1 Enter 0").page.wait_for_timeout(2000)
        desk.press("Enter").page.wait_for_function("done => waits.length === done", arg=done, polling=500)
    waits = desk.page.evaluate("waits")
    print(f"The next visit: median {np.median(waits):.0f} ms, 95% within {np.percentile(waits, 95):.0f} ms")


def first_picture(rig, visits=10, database="sqlite"):
    """From a link, with nothing cached at either end, until a photograph is up, at 1 Mbit/s and 150 ms."""
    hub, browser, ids = _hub(rig, int(visits), database)
    seconds = []
    for visit in ids:
        page = _desk(hub, browser, 1, 150).page
        started = time.perf_counter()
        page.goto(f"{hub.url}/cases/clinic-a/{visit}", wait_until="commit")
        page.wait_for_function("() => document.querySelector('.photo img')")
        seconds.append(time.perf_counter() - started)
        page.context.close()
    print(f"The first picture: median {np.median(seconds):.1f} s, slowest {max(seconds):.1f} s")
