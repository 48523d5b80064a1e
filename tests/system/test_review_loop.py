import httpx
from playwright.sync_api import expect

from deploy.synthetic import jpeg
from tests.support.pictures import dicom, photograph
from tests.support.processes import Appliance, Hub, free_port, listening, until


def test_a_disputed_capture_reaches_a_doctor_and_the_grade_changes_the_visit(rig, page, disputed):
    hub = Hub(rig, mosquitto=True)
    password = hub.command("user", "add", "doctor").stdout.split()[-1]
    box = hub.appliance(camera={"naming": "patient-eye"}, page={"enabled": True}, hub={"audit_share": 1}).start()
    (box.camera / "7_left.jpg").write_bytes(jpeg(disputed))
    (box.camera / "7_right.jpg").write_bytes(photograph(right=True))
    box.wait_for(2)
    assert box.visit()["outcome"] == "review"

    hub.start()
    until(lambda: hub.count("cases WHERE has_image") == 2)
    page.goto(hub.url)
    page.fill("[name=name]", "doctor")
    page.fill("[name=password]", password)
    page.keyboard.press("Enter")
    with page.expect_request(
        lambda request: request.url.endswith(hub.query("SELECT id FROM cases WHERE why = 'audit'")[0][0] + "/image")
    ):
        page.click("#start")  # and the next case is preloaded
    expect(page.locator("aside h1")).to_contain_text("Left eye")
    expect(page.locator("#opinion")).to_have_count(0)
    fitted = page.locator("#photo").bounding_box()["width"]
    for key in "+rf":
        page.keyboard.press(key)
        if key == "+":
            assert page.locator("#photo").bounding_box()["width"] > 1.4 * fitted
    expect(page.locator("#photo")).to_have_class("red-free")
    expect(page.locator("#comparing")).to_contain_text("right eye")
    page.keyboard.type("f2on<i>2 blots</i>")
    page.wait_for_load_state("networkidle")
    page.keyboard.press("Enter")

    expect(page.locator("aside h1")).to_contain_text("Right eye", timeout=60_000)
    page.wait_for_load_state("networkidle")
    page.keyboard.press("l")
    expect(page.locator("#opinion")).to_contain_text("Routine", timeout=60_000)
    page.keyboard.press("0")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Nothing to grade", timeout=60_000)
    assert hub.query("SELECT grade, oedema, saw_model FROM grades ORDER BY n") == [(2, True, False), (0, False, True)]

    until(lambda: box.visit()["outcome"] == "refer")
    until(lambda: hub.count("""visits WHERE body LIKE '%"reason":"doctor"%'""") == 1)
    page.goto(f"http://127.0.0.1:{box.port}")
    expect(page.locator("#answers")).to_contain_text("<i>2 blots</i>")
    expect(page.locator("#link")).to_have_text("Hub reachable")


def test_the_operators_page_is_live_and_keeps_markup_in_a_name_as_text(rig, page, healthy):
    box = Appliance(rig, f"mqtt://127.0.0.1:{free_port()}", page={"enabled": True}).start()
    until(lambda: listening(box.port))
    page.goto(f"http://127.0.0.1:{box.port}")
    expect(page.locator("h1")).to_have_text("Ready. Take a photograph.")
    name = "<img src=x onerror=alert(1)>"
    (box.camera / "a.dcm").write_bytes(dicom(healthy, PatientName=name, PatientID="7"))
    expect(page.locator("#outcome")).to_have_text("✓ Routine", timeout=60_000)
    expect(page.locator("#visit")).to_contain_text(name)
    expect(page.locator("#visit")).to_contain_text("Photograph the right eye")
    expect(page.locator(".last img")).to_have_js_property("naturalWidth", 1100, timeout=60_000)

    (box.camera / "b.dcm").write_bytes(dicom(healthy[:, ::-1] // 12, PatientName=name, PatientID="7"))
    expect(page.locator(".result")).to_contain_text("Too dark", timeout=60_000)
    page.click("text=No more photographs")
    expect(page.locator("#visit")).to_contain_text("Refer to an eye doctor", timeout=60_000)
    page.click("text=Print the result")
    expect(page.locator("main")).to_contain_text(name)
    assert b"/Count 1\n" in page.pdf(format="A4")

    page.go_back()
    assert page.request.get(page.url, headers={"Host": "rebound.example"}).status == 400
    box.kill()
    expect(page.locator("#offline")).to_be_visible(timeout=60_000)


def test_with_a_password_the_operators_page_needs_it(rig):
    box = Appliance(rig, f"mqtt://127.0.0.1:{free_port()}", page={"enabled": True, "password": "0123456789"}).start()
    until(lambda: listening(box.port))
    answers = [
        httpx.get(f"http://127.0.0.1:{box.port}/live", auth=auth).status_code
        for auth in (None, ("", "wrong"), ("", "0123456789"))
    ]
    assert answers == [401, 401, 200]
