"""A state folder that is damaged, full, or another clinic's."""

import resource

import pytest

from appliance.common.errors import UserError
from appliance.store import patients
from appliance.store.database import DATABASE, Store
from tests.support.ends import Appliance
from tests.support.processes import run


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (None, "is missing"), (b"x" * 4096, "is damaged")])
def test_a_lost_database_is_not_taken_for_a_new_one(tmp_path, content, cause):
    Store(tmp_path).close()
    (tmp_path / "spool/waiting.jpg").write_bytes(b"a photograph")
    (tmp_path / DATABASE).unlink()
    if content is not None:
        (tmp_path / DATABASE).write_bytes(content)
    for _ in range(2):
        with pytest.raises(UserError, match=cause):
            Store(tmp_path)


def test_a_full_disk_at_the_first_start_is_named_and_leaves_nothing_in_the_way(rig):
    box = Appliance(rig, "mqtt://127.0.0.1:1")
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
    assert "the disk is full" in run("fundusbox", "status", "--config", box.config, expect=1, **full).stderr
    Store(box.state).close()


def test_a_new_name_changes_the_pseudonyms_of_new_patients_alone(tmp_path):
    store = Store(tmp_path)
    store.set("status", '{"device": "clinic-a"}')  # as format 1 left it
    patients.save(store, known := patients.by_number(store, "1"))
    seen = [patients.patient_pseudonym(store, "2")]
    for name in ("clinic-a", "clinic-b", "clinic-c"):
        store.claim(name)
        reopened = Store(tmp_path)
        assert patients.patient_pseudonym(reopened, "1") == known.id
        seen.append(patients.patient_pseudonym(reopened, "2"))
    assert (seen[0], len(set(seen))) == (seen[1], 3)
