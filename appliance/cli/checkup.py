"""`fundusbox check`: tries each thing that the appliance depends on, and says how to mend it."""

import errno
import heapq
import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import httpx

from appliance.capture.clutter import captures_in
from appliance.capture.decode import read_bytes, stated_identity
from appliance.capture.names import printable, read_name
from appliance.capture.orientation import OrientationWatch
from appliance.capture.picture import BadFile
from appliance.capture.tree import missing_share
from appliance.common.errors import UserError
from appliance.common.mqtt import Events, connect
from appliance.common.times import EARLIEST_PLAUSIBLE
from appliance.config import Config
from appliance.link import updates
from appliance.link.https import HubClient
from appliance.link.sync import describe
from appliance.protocol.site_settings import PRESETS, naming_pattern
from appliance.screener import Screener
from appliance.screening.bundle import Bundle
from appliance.store import backup
from appliance.store.database import DATABASE, Store, is_running

_PREVIEWED, _SCREENED, _LOOKED_AT = 10, 12, 200


def _folder(config: Config) -> str:
    folder = config.camera.folder
    if missing := missing_share(folder, bool(Store(config.state_dir).get("folder_held_files"))):
        raise UserError(missing)
    for file in islice(captures_in(folder), _LOOKED_AT):
        if file.is_symlink() and not file.is_file():
            raise UserError(f"the link {printable(file)} leads {_where(file)}")
        if not os.access(file, os.R_OK):
            raise UserError(f"{printable(file)} cannot be read")
    return f"{folder} can be read" + ("" if os.listdir(folder) else ". It is empty: if it is a share, is it mounted?")


def _where(link: Path) -> str:
    try:
        link.stat()
    except FileNotFoundError:
        return "nowhere"
    except OSError as error:
        return "in a circle" if error.errno == errno.ELOOP else f"to what cannot be read ({error.strerror})"
    return "in a circle"


def _camera(config: Config) -> str:
    """Screens the newest photographs that state their eye, to see which way up the camera shows it."""
    camera = config.camera
    watch, files = OrientationWatch(camera.orientation), filter(Path.is_file, captures_in(camera.folder))
    newest = heapq.nlargest(_LOOKED_AT, files, key=os.path.getmtime)
    stated = (
        (file, stated_identity(file).over(read_name(file.relative_to(camera.folder), camera.pattern)))
        for file in newest
    )
    labelled = list(islice(((file, identity) for file, identity in stated if identity.eye != "unknown"), _SCREENED))
    if not labelled:
        return "no photograph states its eye, so its orientation is not checked"
    screener = Screener(updates.active_bundle(Store(config.state_dir), config), orientation=camera.orientation)
    for file, identity in labelled:
        with suppress(BadFile):
            watch.note(identity.eye, screener.screen_bytes(read_bytes(file), identity).verdict)
    if watch.advice:
        raise UserError(watch.advice)
    return f"nothing in {len(labelled)} labelled photographs speaks against the orientation {camera.orientation!r}"


def _broker(config: Config) -> str:
    if config.hub:
        # An enrolled appliance has one session at the broker; a second would push the daemon off.
        store = Store(config.state_dir)
        if is_running(config.state_dir):
            if problem := json.loads(store.get("status") or "{}").get("alarms", {}).get("broker"):
                raise UserError(problem)
            return "the daemon is connected"
    connect(config.broker, config.device if config.hub else f"{config.device}-check", Events()).close()
    return f"{config.mqtt.url} accepts this appliance"


def _hub(config: Config) -> str:
    if not config.hub:
        return "none is configured, so no doctor is asked"
    HubClient(config, threading.Event()).wanted_images()
    return f"{config.hub.url} accepts this appliance"


def _clock(config: Config) -> str:
    now = time.strftime("%Y-%m-%d %H:%M %Z")
    if time.time() < EARLIEST_PLAUSIBLE:
        raise UserError(f"it reads {now}")
    with suppress(httpx.HTTPError):
        if config.hub and abs(gap := time.time() - HubClient(config, threading.Event()).time()) > 600:
            raise UserError(f"it is {gap / 60:+.0f} minutes from the hub's")
    return now


def _disk(config: Config) -> str:
    store, free = Store(config.state_dir), shutil.disk_usage(config.state_dir).free / 1e6
    store.set("checked", 1)
    if free < config.storage.min_free_mb:
        raise UserError(f"only {free:.0f} MB is free")
    if damage := store.damage():
        raise UserError(f"{DATABASE} is damaged: {damage}")
    return f"{free:.0f} MB free; the database is sound"


def _bundle(config: Config) -> str:
    return f"{Bundle(updates.active_bundle(Store(config.state_dir), config)).manifest.version} passes its known answers"


def _backup(config: Config) -> str:
    store = Store(config.state_dir)
    if config.backup:
        with suppress(PermissionError):  # root makes the backups, and may reach what this user cannot
            if not config.backup.folder.is_dir():
                raise UserError(f"there is no folder {config.backup.folder}. Is its disk mounted?")
        if problem := backup.overdue(store, config.backup):
            raise UserError(problem)
        return f"nightly, to {config.backup.folder}; the last is {store.get('last_backup') or 'yet to be made'}"
    if config.backed_up_elsewhere:
        return "the site makes its own"
    if problem := backup.not_set_up(store):
        raise UserError(problem)
    return "nightly backups are off; turn them on before you screen patients"


_CHECKS: list[tuple[str, Callable[[Config], str], str]] = [
    ("folder", _folder, "Check camera.folder, that the share is mounted, and that the service's user may read it."),
    ("disk", _disk, "Free some space, and check that the service's user owns state_dir. Restore a damaged database."),
    ("bundle", _bundle, "Run `fundusbox bundle rollback`, or install fundusbox again."),
    ("camera", _camera, "Until then no visit can be cleared, since each eye's photograph looks like the other eye."),
    ("broker", _broker, "Check mqtt.url, mqtt.ca_file, the credentials and the line. Screening works without it."),
    ("hub", _hub, "Check hub.url, hub.ca_file and the line. If the hub answers 401, enrol this appliance again."),
    ("clock", _clock, "Run `timedatectl set-ntp true`, or set the date by hand."),
    ("backup", _backup, "Until one is made, a failed disk loses the patients' details and the list of referrals."),
]


def check_all(config: Config) -> bool:
    print(f"ok    config  device {config.device}")
    sound = True
    for name, check, advice in _CHECKS:
        try:
            print(f"ok    {name:7} {check(config)}")
        except (UserError, OSError, sqlite3.Error, httpx.HTTPError) as error:
            print(f"FAIL  {name:7} {describe(error)}\n{'':14}{advice}")
            sound = False
    if os.access(config.camera.folder, os.R_OK):
        print(*_preview(config), sep="\n")
    return sound


def _preview(config: Config) -> Iterator[str]:
    folder = config.camera.folder
    names = [path.relative_to(folder) for path in islice(captures_in(folder), _PREVIEWED)]
    yield "\nHow files will be read:" if names else "\nThe folder has no photographs to preview."
    for name in names:
        identity = stated_identity(folder / name).over(read_name(name, config.camera.pattern))
        taken = f"{identity.taken:%Y-%m-%d %H:%M}" if identity.taken else "from the file"
        patient = repr(identity.patient_id) if identity.patient_id else "unknown"
        eye = "from the anatomy" if identity.eye == "unknown" else identity.eye
        yield f"  {printable(name)!r}: patient {patient}, eye {eye}, time {taken}"
    for preset in () if config.camera.naming else PRESETS:
        if patients := list(filter(None, (read_name(name, naming_pattern(preset)).patient_id for name in names))):
            yield f'With camera.naming = "{preset}", the patients would be {sorted(set(patients))}.'
