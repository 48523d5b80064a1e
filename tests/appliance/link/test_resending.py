from random import Random

from hypothesis import given
from hypothesis import strategies as st

from appliance.link.resending import Resender


def test_nothing_is_resent_while_receipts_keep_up_or_the_hub_is_away():
    resender = Resender()
    assert resender.take(100, now=1000) is None
    for second in range(1, 101):
        resender.receipt(second, 100, second)
        assert resender.take(100, second + 0.9) is None
    assert resender.take(100, now=1000) is None


def test_a_lost_backlog_goes_chunk_after_chunk_without_waiting():
    resender = Resender()
    resender.receipt(0, 500, now=0)
    assert resender.take(500, now=3) == (1, 200)
    resender.receipt(200, 500, now=3.1)
    assert resender.take(500, now=3.1) == (201, 400)


@given(st.integers(1, 900), st.integers())
def test_every_gap_heals_on_a_line_that_loses_a_third(last, seed):
    rng, resender, held, stored = Random(seed), Resender(), set(), 0
    for now in range(0, 30_000, 30):
        while stored + 1 in held:
            stored += 1
        resender.receipt(stored, last, now)
        if span := resender.take(last, now + 29):
            held |= {seq for seq in range(span[0], span[1] + 1) if rng.random() > 0.33}
    assert stored == last
