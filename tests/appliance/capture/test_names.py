from datetime import UTC, date, datetime
from pathlib import PurePath

import pytest

from appliance.capture.decode import decode
from appliance.capture.names import read_name
from appliance.protocol.site_settings import naming_pattern
from tests.support.pictures import dicom, photograph


@pytest.mark.parametrize(
    ("preset", "name", "patient", "eye", "taken"),
    [
        ("topcon-nw400", "20240126_23_R_012.JPG", "23", "right", datetime(2024, 1, 26)),
        ("canon-cr2", "2024/23_20240126101500_l_1.jpg", "23", "left", datetime(2024, 1, 26, 10, 15)),
        (
            "patient-folder",
            "105-10-0989-3_/105-10-0989-3_Retina_OD_20260602_121802.dcm",
            "105-10-0989-3",
            "right",
            datetime(2026, 6, 2, 12, 18, 2),
        ),
        ("patient-eye", "10_left.jpeg", "10", "left", None),
        (r"(?P<patient>\d+)\.(?P<eye>..)", "77.oi.png", "77", "left", None),
        ("topcon-nw400", "20241399_23_R_012.JPG", "23", "right", None),
        ("topcon-nw400", "IMG_0001.jpg", None, "unknown", None),
        ("canon-cr2", "20240126_23_R_012.JPG", None, "right", None),
    ],
)
def test_presets(preset, name, patient, eye, taken):
    identity = read_name(PurePath(name), naming_pattern(preset))
    assert (identity.patient_id, identity.eye, identity.taken) == (patient, eye, taken and taken.astimezone())


@pytest.mark.parametrize(
    ("name", "eye"),
    [
        *((f"x_{word}_1.jpg", "left") for word in ("L", "le", "OS", "Oi", "LEFT")),
        *((f"x-{word}.jpg", "right") for word in ("r", "RE", "od", "Right")),
        ("JOSE_Retina_OD_1.dcm", "right"),
        ("WOODS_OS.dcm", "left"),
        ("LE_VAN_OD.jpg", "unknown"),
        ("ROSALES.jpg", "unknown"),
    ],
)
def test_eyes_are_whole_words_and_no_patient_is_guessed(name, eye):
    identity = read_name(PurePath(name))
    assert (identity.eye, identity.patient_id) == (eye, None)


def test_a_name_with_only_a_date_takes_the_hour_from_the_file():
    written = datetime(2024, 1, 26, 12, 30).astimezone()
    assert read_name(PurePath("20240126_23_R_012.JPG"), naming_pattern("topcon-nw400"), written).taken == written


@pytest.mark.parametrize(
    ("tags", "eye"),
    [
        ({"ImageLaterality": "L", "Laterality": "R"}, "left"),
        ({"Laterality": "L"}, "left"),
        ({"ImageLaterality": "B"}, "right"),
    ],
)
def test_dicom_tags_beat_the_name(screener, healthy, tmp_path, tags, eye):
    (tmp_path / "x_OD.dcm").write_bytes(dicom(healthy, compressed=True, **tags))
    assert screener.screen(tmp_path / "x_OD.dcm").eye == eye


def test_dicom_gives_patient_and_time_but_a_placeholder_is_nobody(healthy):
    tags = {"PatientName": "Test^Name", "AcquisitionDateTime": "20260602121802.5+0200"}
    identity = decode(dicom(healthy, compressed=True, PatientID="A7", **tags)).identity
    assert (identity.patient_id, identity.patient_name, identity.taken) == (
        "A7",
        "Test Name",
        datetime(2026, 6, 2, 10, 18, 2, tzinfo=UTC),
    )
    assert {
        decode(dicom(healthy[::9, ::9], PatientID=text)).identity.patient_id for text in ("", "000", "ANONYMOUS")
    } == {None}


@pytest.mark.parametrize(
    ("name", "right", "eye", "conflict"),
    [("a.jpg", False, "left", False), ("a.jpg", True, "right", False), ("a_OD.jpg", False, "right", True)],
)
def test_anatomy_gives_the_eye_and_reports_a_wrong_label(screener, tmp_path, name, right, eye, conflict):
    (tmp_path / name).write_bytes(photograph(right=right))
    verdict = screener.screen(tmp_path / name)
    assert (verdict.eye, verdict.eye_conflict, "looks like" in verdict.message) == (eye, conflict, conflict)


COPIES = [
    *("{} (2)", "{}(1)", "{} - Copy", "{} - Copy (3)", "{} - Copy - Copy", "{} copy", "{} copy 2", "{} 2", "{}_copy"),
    *("Copy of {}", "Copy (2) of {}", "Copia de {}", "{} (copy)", "{} (3rd copy)", "{} (Copy 2)", "{} - copia"),
    *(
        "{} - Copie (2)",
        "{} - Co\u0301pia",
        "{} — копия",
        "{} - 副本",
        "{}のコピー",
        "\u200f\u200f{} - نسخة",
        "{} - कॉपी",
    ),
    *("{} (Le PC's conflicted copy 2026-01-05)", "{}.sync-conflict-20260105-101500-ABCDEF7"),
]


@pytest.mark.parametrize(
    ("preset", "folder", "stem"),
    [
        ("patient-eye", "", "415_right"),
        ("topcon-nw400", "day/", "20240126_415_R_012"),
        ("patient-folder", "415_ - Copy/", "415_Retina_OD_20260602_121802"),
        (r"(?P<eye>..)_(?P<patient>\w+)", "", "OD_415"),
    ],
)
def test_a_copy_is_the_same_patient_and_eye(preset, folder, stem):
    for form in COPIES:
        identity = read_name(PurePath(f"{folder}{form.format(stem)}.jpg"), naming_pattern(preset))
        assert (identity.patient_id, identity.eye) == ("415", "right"), form


def test_what_only_looks_like_a_copy_names_its_own_patient():
    for naming, name, patient in [
        ("patient-eye", "Kopi_left.jpg", "Kopi"),
        (r"scan \((?P<patient>\d+)\)", "scan (12).jpg", "12"),
        (r"(?P<patient>.+)/(?P<eye>..)", "Rao (2)/OD.jpg", "Rao (2)"),
        (r"(?P<eye>..) (?P<patient>.+)", "OD bed 2.jpg", "bed 2"),
    ]:
        assert read_name(PurePath(name), naming_pattern(naming)).patient_id == patient


@pytest.mark.parametrize(("born", "expected"), [("19610203", date(1961, 2, 3)), ("19000101", None), ("", None)])
def test_dicom_gives_what_tells_two_patients_of_one_id_apart(healthy, born, expected):
    data = dicom(healthy[::9, ::9], PatientBirthDate=born, IssuerOfPatientID="North", AccessionNumber="A-12")
    identity = decode(data).identity.over(read_name(PurePath("a.dcm")))
    assert (identity.birth_date, identity.issuer, identity.accession) == (expected, "North", "A-12")
