import pytest

from appliance.cases import flagging
from tests.support.records import config, verdict


def why_send(one, settings):
    return flagging.why_send(one.id, one.outcome, one.archive, settings)


@pytest.mark.parametrize(
    ("hub", "expected"),
    [
        (False, [None, None, "disputed", None, None]),
        ({"audit_share": 0}, [None, None, "disputed", None, None]),
        ({"audit_share": 1}, ["audit", "audit", "disputed", None, None]),
        ({"audit_share": 0, "send": "referrals"}, [None, "referral", "disputed", None, None]),
        ({"send": "everything"}, ["shadow"] * 4 + [None]),
    ],
)
def test_what_is_sent_and_why(tmp_path, hub, expected):
    reasons = [
        why_send(verdict(reason=reason), config(tmp_path, hub))
        for reason in ("no_dr", "referable_dr", "disputed", "blurred", "damaged")
    ]
    assert [reason and reason[0] for reason in reasons] == expected


def test_one_in_twenty_is_audited_and_its_chance_is_recorded(tmp_path):
    settings = config(tmp_path, hub=True)
    drawn = [why for number in range(4000) if (why := why_send(verdict(number), settings))]
    assert 160 < len(drawn) < 240
    assert set(drawn) == {("audit", 0.05)}


def test_the_archive_goes_to_a_doctor_only_if_asked(tmp_path):
    old = verdict(reason="disputed", archive=True)
    assert why_send(old, config(tmp_path, hub=True)) is None
    assert why_send(old, config(tmp_path, hub=True, camera={"archive": "review"})) == ("disputed", 1)
