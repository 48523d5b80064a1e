from appliance.protocol.cameras import CameraState, Change, Forecast
from appliance.protocol.messages import Ack, Status
from tests.support.records import STREAM, at_hub, column

PAGE = "/programme/clinic-a/cameras"


def test_a_manager_alone_undoes_a_calibration_once_and_sees_the_answer(database, client, manager):
    before, after = (Forecast(routine=share, review=0.1, refer=0.1, missed=0, missed_at_most=0) for share in (0.6, 0.8))
    change = Change(name="89ab01cd", grades=100, before=before, after=after, origin="clinic")
    at_hub(database, Status(device="clinic-a", online=True, cameras=[CameraState(camera="10x10", in_force=change)]))
    form, doctor = {"action": "undo", "camera": "10x10", "calibration": change.name}, client("doctor")
    assert doctor.post(PAGE, data=form | {"csrf": doctor.csrf}).status_code == 403
    assert manager.post(PAGE, data=form | {"csrf": manager.csrf, "action": "accept"}).status_code == 409
    for _ in range(2):
        assert manager.post(PAGE, data=form | {"csrf": manager.csrf}).status_code == 303
    [order], [line] = (
        column(database, f"SELECT {what}")
        for what in ("id FROM orders", "subject FROM access_log WHERE action = 'undid a calibration'")
    )
    assert "routine: 80.0% to 60.0%" in line
    assert "On its way" in manager.get(PAGE).text
    at_hub(database, Ack(device="clinic-a", stream=STREAM, seq=1, order=order, refused="no longer <in> force"))
    assert "no longer &lt;in&gt; force" in manager.get(PAGE).text
    assert [manager.get(f"/programme/{name}/cameras").status_code for name in ("clinic-b", "none")] == [200, 404]
