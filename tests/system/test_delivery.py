"""What a new user gets: the wheel, and the demo."""

import os
import re
import shutil
import sys
import zipfile

import httpx

from tests.support.ends import Appliance
from tests.support.processes import ROOT, Process, program, run, until


def test_from_the_wheel_alone_20_photographs_survive_a_kill_9(rig, mosquitto, data):
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", rig.folder, ROOT)
    zipfile.ZipFile(next(rig.folder.glob("*.whl"))).extractall(rig.folder / "installed")
    subscriber, box = Process(rig, "subscriber"), Appliance(rig, mosquitto.url, page={"enabled": True})
    subscriber.spawn(
        program("mosquitto_sub"), "-h", "127.0.0.1", "-p", mosquitto.port, "-q", 1, "-t", "fundusbox/+/verdict"
    )
    box.start(PYTHONPATH=str(rig.folder / "installed"))
    for path in sorted((data / "idrid-lesions/images").iterdir())[:20]:
        shutil.copy(path, box.camera)
    box.wait_for(8)
    box.kill()
    box.start(PYTHONPATH=str(rig.folder / "installed"))

    def heard():
        return set(re.findall(r'"id":"(\w+)","sha256":"(\w+)"', subscriber.log))

    until(lambda: len({sha256 for _, sha256 in heard()}) == 20)
    assert len(heard()) == 20
    assert "Photographs with no patient" in httpx.get(f"http://127.0.0.1:{box.port}", timeout=60).text


def test_the_demo_prints_verdicts_and_has_a_synthetic_case_to_grade(rig):
    demo = Process(rig, "demo")
    demo.spawn(sys.executable, ROOT / "deploy/demo.py")
    rig.stack.callback(demo.stop)
    until(lambda: re.search("ROUTINE +sample", demo.log) and re.search("REVIEW +synthetic", demo.log))
    url, password = re.search(r"Doctor's page +(\S+).* password (\S+)\)", demo.log).groups()
    with httpx.Client(base_url=url, follow_redirects=True, timeout=60) as browser:
        browser.post("/login", data={"name": "demo", "password": password})
        until(lambda: "<td>synthetic" in browser.get("/worklist").text)
    assert demo.stop() == 0
    assert not os.path.exists(re.search(r"into +(\S+)", demo.log)[1])
