from appliance.capture.backlog import Backlog, Sighting


def test_the_newest_live_file_goes_first_and_the_archive_last():
    backlog = Backlog()
    for key, archive in enumerate([False, True, False, True]):
        backlog.offer(Sighting("", "", key, 0, archive))
    assert [backlog.take(0).key for _ in range(4)] == [2, 0, 3, 1]


def test_a_file_that_changed_while_it_was_screened_is_not_lost():
    backlog, first, second = Backlog(), Sighting("", "", 1, 10), Sighting("", "", 1, 20)
    backlog.offer(first)
    assert backlog.take(0) is first
    backlog.offer(second)
    backlog.done(first)
    assert (len(backlog), backlog.take(0)) == (1, second)
