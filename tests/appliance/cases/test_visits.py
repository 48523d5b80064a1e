import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.cases.visits import Shot, summarise
from tests.support.records import review, verdict

REASONS = ["no_dr", "referable_dr", "disputed", "blurred"]


def shot(eye, reason="no_dr", grade="none", overdue=False, **fields):
    return Shot(verdict(reason=reason, eye=eye, **fields), None if grade == "none" else review(grade=grade), overdue)


LEFT = shot("left")


@pytest.mark.parametrize(
    ("shots", "closed", "outcome", "reason"),
    [
        ([LEFT, shot("right")], False, "routine", "both_eyes_clear"),
        ([LEFT], False, "incomplete", "photograph"),
        ([LEFT], True, "refer", "one_eye"),
        ([LEFT, shot("unknown")], False, "incomplete", "photograph"),
        ([LEFT, shot("right", eye_conflict=True)], False, "incomplete", "photograph"),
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
    ],
)
def test_the_rules(shots, closed, outcome, reason):
    summary = summarise(shots, closed, has_hub=True)
    assert (summary["outcome"], summary["reason"]) == (outcome, reason)
    assert summary["message"]


def test_the_next_step_names_the_missing_eye_and_does_not_promise_an_absent_doctor():
    assert "the right eye" in summarise([LEFT], False, True)["message"]
    assert "Show the photograph to a doctor" in summarise([shot("left", "disputed")], False, has_hub=False)["message"]


def test_a_site_that_refers_any_dr_refers_a_doctors_mild_grade():
    assert summarise([LEFT, shot("right", "disputed", grade=1)], True, True, refer_mild=True)["outcome"] == "refer"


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
    outcome = summarise(shots, closed, True)["outcome"]
    cleared = {one.verdict.eye for one in shots if (one.verdict.outcome, one.verdict.view) == ("routine", "macula")}
    doubt = any(one.verdict.outcome in ("refer", "review") for one in shots)
    assert (outcome == "routine") == ({"left", "right"} <= cleared and not doubt)
    assert outcome == summarise(shots[::-1], closed, True)["outcome"]
    assert not (closed and outcome == "incomplete")
