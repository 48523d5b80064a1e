"""What must hold between a clinic and its hub once the line has been up for a while."""

import json
from contextlib import suppress

from tests.support.processes import until

ANNOUNCED = "image_bytes > 1"  # a grade may come back without its image


def _bodies(rows):
    unstamped = dict.fromkeys(("device", "stream", "seq", "link"))
    return {own: json.loads(body) | unstamped for own, body in rows}


def differences(hub, box):
    """Every visit is the same at both ends, every grade is at both, and nothing waits."""
    mine = f"device = '{box.settings['device']}'"
    ((stream, last),) = box.query("SELECT value, (SELECT max(seq) FROM outbox) FROM meta WHERE key = 'stream'")
    graded = hub.query(f"SELECT id, grades.grade FROM cases JOIN grades ON n = cases.grade WHERE {mine}")
    pairs = {
        "messages": ([(last or 0,)], hub.query(f"SELECT stored FROM streams WHERE {mine} AND stream = '{stream}'")),
        "visits": (
            _bodies(box.query("SELECT id, body FROM visits")),
            _bodies(hub.query(f"SELECT id, body FROM visits WHERE {mine}")),
        ),
        "results": (
            set(box.query("SELECT id, json_extract(body, '$.outcome'), 0 FROM visits")),
            set(hub.query(f"SELECT id, outcome, unconfirmed FROM results WHERE {mine}")),
        ),
        "photographs": (
            set(box.query("SELECT id, patient, visit FROM captures")),
            set(hub.query(f"SELECT id, patient, visit FROM verdicts WHERE {mine}")),
        ),
        "grades": (set(box.query("SELECT verdict, json_extract(body, '$.grade') FROM reviews")), set(graded)),
        "images": ([], hub.query(f"SELECT id FROM cases WHERE {mine} AND NOT has_image AND {ANNOUNCED}")),
        "orders": ([], hub.query(f"SELECT kind, subject FROM orders WHERE {mine} AND state != 'done'")),
    }
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def agree(hub, box, patience=90):
    try:
        until(lambda: not differences(hub, box), patience, every=0.3)
    except AssertionError:
        for name, (here, there) in differences(hub, box).items():
            here, there = (side.items() if isinstance(side, dict) else side for side in (here, there))
            print(name, "only at the clinic:", [one for one in here if one not in there][:3])
            print(name, "only at the hub:", [one for one in there if one not in here][:3])
        raise


def holding(folders, *secrets):
    """The files that have any of these in their names or bytes."""
    secrets = [secret if isinstance(secret, bytes) else secret.encode() for secret in secrets]
    found = []
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with suppress(FileNotFoundError):  # it is being erased
            content = path.name.encode() + path.read_bytes()
            found += [path] * any(secret in content for secret in secrets)
    return found
