import csv
import json
import os
import subprocess
import sys

import cv2
import jsonschema
import pytest

from appliance.cli.results import print_table
from appliance.messages import json_schema
from appliance.protocol.messages import FROM_APPLIANCE, FROM_HUB
from deploy.synthetic import jpeg
from tests.support.pictures import photograph
from tests.support.processes import ROOT, run


@pytest.fixture
def folder(tmp_path, healthy):
    files = {
        "a_OS.jpg": photograph(),
        "b/[red]cut.jpg": photograph()[:9000],
        os.fsdecode(b"caf\xe9.jpg"): photograph(diseased=True),
        "report.pdf": b"%PDF-1.4" * 50,
        "Thumbs.db": b"\xff\xd8\xff",
        "._a_OS.jpg": b"\0\5\x16\7",
        "a_thumb.jpg": jpeg(cv2.resize(healthy, (320, 320))),
    }
    (tmp_path / "in/b").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)
    return tmp_path / "in"


def test_json_gives_one_valid_line_a_file_and_matches_python(folder, screener):
    output = run("fundusbox", "screen", "--json", folder, folder / "report.pdf", folder / "absent.jpg")
    lines = [json.loads(line) for line in output.stdout.splitlines()]
    assert [line["outcome"] for line in lines] == ["routine", "refer", "rejected", "rejected", "rejected"]
    assert [line["reason"] for line in lines[2:]] == ["damaged", "unsupported", "unreadable"]
    for line in lines:
        jsonschema.validate(line, json_schema() | {"$ref": "#/$defs/Verdict"})
        from_python = screener.screen(line.pop("file")).model_dump(mode="json")
        assert line | {"timing_ms": 0} == from_python | {"timing_ms": 0}


def test_the_table_keeps_names_as_text_and_overlays_are_drawn(folder, tmp_path):
    table = run("fundusbox", "screen", "--overlays", tmp_path / "out", folder).stdout
    assert "[red]cut.jpg" in table
    assert "1 routine, 1 refer, 1 rejected" in table
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_csv_and_overlays_keep_two_patients_apart(tmp_path):
    files = {
        "=7/OS.jpg": photograph(),
        "8/OS.jpg": photograph(diseased=True),
        "8/OS.jpeg": photograph(1),
        "8/cut.jpg": b"",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    output = run("fundusbox", "screen", "--json", "--csv", "out/r.csv", "--overlays", "out", "=7", "8", cwd=tmp_path)
    with (tmp_path / "out/r.csv").open(encoding="utf-8-sig") as sheet:
        rows = list(csv.DictReader(sheet))
    assert [row["file"] for row in rows] == ["./=7/OS.jpg", "8/OS.jpeg", "8/OS.jpg", "8/cut.jpg"]
    assert [(row["outcome"], row["priority"] or None) for row in rows] == [
        (line["outcome"], line["priority"]) for line in map(json.loads, output.stdout.splitlines())
    ]
    bands = {
        str(path.relative_to(tmp_path / "out")): cv2.imread(str(path))[-2, -2].argmax()
        for path in (tmp_path / "out").rglob("*.jpg")
    }
    assert bands == {"=7/OS.overlay.jpg": 1, "8/OS.jpeg.overlay.jpg": 1, "8/OS.jpg.overlay.jpg": 2}  # green, red


def test_the_table_shows_urgency(screener, tmp_path, capsys):
    (tmp_path / "a.jpg").write_bytes(photograph(diseased=True))
    print_table([(tmp_path / "a.jpg", screener.screen(tmp_path / "a.jpg").model_copy(update={"priority": "urgent"}))])
    assert "refer, URGENT" in capsys.readouterr().out


def test_a_missing_bundle_is_one_line(folder):
    assert run("fundusbox", "screen", "--bundle", "nowhere", folder, expect=1).stderr.count("\n") == 1


@pytest.mark.parametrize("package", ["appliance", "export", "hub"])
def test_help_loads_no_heavy_library(package):
    script = f"import sys, {package}.cli; print({{'numpy', 'cv2', 'pydantic', 'sqlalchemy'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_the_published_schema_and_samples_match_the_message_types():
    assert json.loads((ROOT / "docs/messages.schema.json").read_text()) == json_schema()
    sections = {part.split("`")[0]: part for part in (ROOT / "docs/mqtt.md").read_text().split("\n### `")}
    for kind, message in (FROM_APPLIANCE | FROM_HUB).items():
        sample = json.loads(sections[kind].split("```json")[1].split("```")[0])
        assert message.model_validate(sample).model_dump(mode="json", exclude_unset=True) == sample
