import pytest

from appliance.common.errors import UserError
from appliance.protocol.cameras import Updates
from appliance.protocol.messages import Status
from appliance.screening.bundle import Bundle
from export import signing
from hub import releases
from tests.support.bundles import signed
from tests.support.records import STREAM, at_hub, column

SERIAL = Bundle("default").manifest.serial


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    keys = {name: signing.make_key(folder / name, None) for name in ("key", "other")}
    return keys, signed(folder, change=lambda manifest: manifest.update(format=2)).read_bytes()


def heard(database, device, key=None, serial=SERIAL, old=False, bundle="shipped"):
    new = {} if old else {"software": "0.2.0", "updates": Updates(key=key, serial=serial, configured="shipped")}
    at_hub(database, Status(device=device, online=True, stream=STREAM, bundle=bundle, **new))


@pytest.mark.parametrize(
    ("status", "why"),
    [
        ({}, "no bundle_key"),
        ({"key": "other"}, "not signed with"),
        ({"key": "key", "serial": SERIAL + 1}, "no newer"),
        ({"old": True}, "0.1.0"),
    ],
)
def test_what_would_be_refused_is_not_offered(database, made, status, why):
    keys, archive = made
    heard(database, "clinic-a", keys["key"])
    heard(database, "clinic-b", **status | {"key": keys.get(status.get("key"))})
    outcome = releases.release(database, archive, ["clinic-a", "clinic-b"])
    assert why in outcome.passed_over["clinic-b"]
    assert outcome.ordered == column(database, "SELECT device FROM orders") == ["clinic-a"]


def test_a_withdrawal_takes_back_the_offer_and_says_where_it_cannot_reach(database, made):
    keys, archive = made
    heard(database, "clinic-a", keys["key"])
    heard(database, "clinic-b", old=True, bundle="step1")
    releases.release(database, archive, ["clinic-a"])
    with pytest.raises(UserError, match="in use: shipped, step1"):
        releases.withdraw(database, "step", None)
    assert "none behind it" in releases.withdraw(database, "shipped", ["clinic-a"]).passed_over["clinic-a"]
    outcome = releases.withdraw(database, "step1", None)
    assert (outcome.ordered, "rollback" in outcome.passed_over["clinic-b"]) == (["clinic-a"], True)
    assert column(database, "SELECT kind FROM orders WHERE state != 'done'") == ["withdrawal"]
    assert "withdrawn" in releases.release(database, archive, ["clinic-a"]).passed_over["clinic-a"]
