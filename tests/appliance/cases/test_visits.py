import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.cases.advice import next_step
from appliance.cases.visits import Shot, Summary
from appliance.protocol.vocabulary import Eye
from tests.support.records import review, verdict

REASONS = ["no_dr", "referable_dr", "disputed", "blurred"]


def shot(eye, reason="no_dr", grade="none", overdue=False, said=None, refer_mild=False, **fields):
    graded = None if grade == "none" else review(grade=grade, **said or {})
    return Shot(verdict(reason=reason, eye=eye, **fields), Eye(eye), graded, overdue, refer_mild=refer_mild)


LEFT = shot("left")


@pytest.mark.parametrize(
    ("shots", "closed", "outcome", "reason"),
    [
        ([LEFT, shot("right")], False, "routine", "both_eyes_clear"),
        ([LEFT], False, "incomplete", "photograph"),
        ([LEFT], True, "refer", "one_eye"),
        ([LEFT, shot("unknown")], False, "incomplete", "photograph"),
        ([LEFT, shot("right", view="disc")], False, "incomplete", "photograph"),
        ([LEFT, shot("right", "blurred"), shot("right")], False, "routine", "both_eyes_clear"),
        ([LEFT, *[shot("right", "blurred")] * 3], False, "refer", "ungradable"),
        ([LEFT, shot("right", "referable_dr"), shot("right")], False, "refer", "disease"),
        ([LEFT, shot("right"), shot("unknown", "referable_dr")], False, "refer", "disease"),
        ([LEFT, shot("right", "disputed"), shot("right")], True, "review", "awaiting_doctor"),
        ([LEFT, shot("right", "disputed", overdue=True)], True, "refer", "review_overdue"),
        ([LEFT, shot("right", "disputed", grade=1, overdue=True)], True, "routine", "both_eyes_clear"),
        ([LEFT, shot("right", "referable_dr", grade=0)], True, "routine", "both_eyes_clear"),
        ([LEFT, shot("right", grade=2)], True, "refer", "doctor"),
        ([LEFT, shot("right", "disputed", grade=None)], True, "refer", "ungradable"),
        ([LEFT, shot("right", "referable_dr", grade=None), shot("right")], True, "refer", "disease"),
        ([LEFT, shot("right", "disputed", grade=None), shot("right")], True, "refer", "ungradable"),
        ([LEFT, shot("right", grade=None), shot("right")], True, "routine", "both_eyes_clear"),
        ([LEFT, shot("right", "disputed", grade=None, said={"oedema": True})], True, "refer", "doctor"),
        ([LEFT, shot("right", grade=None, said={"findings": ["cataract"]})], True, "refer", "other_finding"),
        ([LEFT, shot("right", grade=0, said={"retake": True})], True, "incomplete", "doctor_retake"),
        ([shot("right", grade=0, said={"retake": True})], True, "refer", "ungradable"),
        ([], True, "withdrawn", "withdrawn"),
    ],
)
def test_the_rules(shots, closed, outcome, reason):
    assert Summary(shots, closed).decision == (outcome, reason)
    assert next_step(Summary(shots, closed), has_hub=True)


@pytest.mark.parametrize(
    ("priority", "grade", "said", "urgent"),
    [
        ("urgent", None, {}, True),
        ("urgent", 2, {}, False),
        ("normal", None, {"oedema": True}, True),
        ("normal", 3, {}, True),
        ("normal", 3, {"urgent": False}, False),
        ("normal", 2, {"urgent": True}, True),
    ],
)
def test_urgency_is_the_doctors_word_else_their_grade_else_the_models(priority, grade, said, urgent):
    summary = Summary([LEFT, shot("right"), shot("right", "disputed", grade, said=said, priority=priority)], True)
    assert (summary.decision[0], summary.urgent) == ("refer", urgent)


def test_the_next_step_names_the_missing_eye_and_does_not_promise_an_absent_doctor():
    assert "the right eye" in next_step(Summary([LEFT], False), True)
    assert "Show the photograph to a doctor" in next_step(Summary([shot("left", "disputed")], False), has_hub=False)


def test_a_site_that_refers_any_dr_refers_a_doctors_mild_grade():
    assert Summary([LEFT, shot("right", "disputed", grade=1, refer_mild=True)], True).decision[0] == "refer"


@given(
    st.lists(
        st.builds(
            shot,
            st.sampled_from(["left", "right", "unknown"]),
            st.sampled_from(REASONS),
            view=st.sampled_from(["macula", "disc"]),
        ),
        max_size=6,
    ),
    st.booleans(),
)
def test_routine_needs_both_maculas_and_no_doubt_and_order_never_matters(shots, closed):
    outcome = Summary(shots, closed).decision[0]
    cleared = {one.verdict.eye for one in shots if (one.verdict.outcome, one.verdict.view) == ("routine", "macula")}
    doubt = any(one.verdict.outcome in ("refer", "review") for one in shots)
    assert (outcome == "routine") == ({"left", "right"} <= cleared and not doubt)
    assert outcome == Summary(shots[::-1], closed).decision[0]
    assert not (closed and outcome == "incomplete")
