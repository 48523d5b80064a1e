import pandas as pd
import pytest

from appliance.common.errors import UserError
from export.public_data import graded_photos, masked_photos
from export.sheet_columns import parse_columns
from export.sheets import read_folder, read_sheet


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("7_left.JPG", "7_right.png"):
        (tmp_path / "images" / name).touch()
    return tmp_path


def read(folder, text):
    (folder / "labels.csv").write_text(text, newline="")
    return [(case.path.stem, case.grade) for case in read_folder(folder)]


@pytest.mark.parametrize(
    "text",
    [
        "image,grade\n7_left.JPG,0\n7_right.png,3\n",
        "\ufeffClinic, March\r\n\r\nIMAGE ; Grade\r\n7_LEFT.jpg ; 0,0\r\n;\r\n7_right;Severe\r\n",
        "image\tlevel\n7_left\t0\n7_right\t3.0\n7_right\t3\n",
        "id_code,diagnosis\n7_left,0\n7_right,3\nblurred,ungradable",
        "Image name,Retinopathy grade,Risk of macular edema ,,\n7_left,0,0,,\n7_right,3,2,,",
        "Image name,Ophthalmologic department,Retinopathy grade\n7_left,A,R0\n7_right,A,R3",
        "patient_id,image_id,image_path,left_eye_DR_Level,right_eye_DR_Level,patient_DR_Level\n7,7_left,x,0,,3\n7,7_right,x,,3,3",
        "Patient No;Photo;DR grade (0-4)\n;(file);0-4\n7;7_left;No apparent DR\n7;7_right;Severe NPDR\n8;8_left;\nTotal;2;3",
        "image,grade\n7_left,0 - none\n7_right,Very severe non-proliferative diabetic retinopathy\nTOTAL,3",
        "file,grade\nC:\\photos\\7_left.JPG,0\nimages/7_right.png,3",
    ],
)
def test_sheets_as_people_and_data_sets_save_them(folder, text):
    assert read(folder, text) == [("7_left", 0), ("7_right", 3)]


def test_excel_with_a_title_row(folder):
    pd.DataFrame({"Image": ["7_left", "7_right"], "Grade": [0, 1], "DME": [1, 2]}).to_excel(
        folder / "labels.xlsx", startrow=2, index=False
    )
    assert [(case.patient, case.referable) for case in read_folder(folder)] == [("7", False), ("7", True)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,grade\n7_left,0\n\n8_left,1", "row 4: no photograph is named '8_left'"),
        ("image,grade\n7_left,5", "row 2: unknown grade '5'"),
        ("image,grade\n7_left,", "no graded rows"),
        *(
            (f"image,grade\n7_left,{text}", "unknown grade")
            for text in ("mild to moderate", "2 (severe)", "-1", "2?", "1.1")
        ),
        ("Foto,Stadium\n7_left,0", "(?s)Found: 'Foto', 'Stadium'.*Accepted for `grade`: grade, .*--column grade=NAME"),
        ("image,grade\n7_left,1.5", "unknown grade"),
        ("image,grade\n7_left,0\n7_left,2", "row 3: 7_left is listed twice"),
        ("image,grade,patient\n7_left,0,1.23E+11", "row 2: the spreadsheet has spoiled"),
        ("image,grade,chance\n7_left,0,", "chance must be"),
        ("image,grade,grade\n7_left,0,1", "two columns"),
        ("a,b\n7_left,0", "`image` and a `grade`"),
    ],
)
def test_a_problem_is_named_with_its_row(folder, text, cause):
    with pytest.raises(UserError, match=cause):
        read(folder, text)


def test_no_patient_has_two_roles_and_no_test_photograph_feeds_a_network(data):
    photos, masked = graded_photos(data), {photo.path.name: photo.role for photo in masked_photos(data)}
    trained = {photo.patient for photo in photos if photo.role == "nets"}
    assert not trained & {photo.patient for photo in photos if photo.role == "held-out"}
    assert all(
        (photo.role == "nets") == (masked[twin] == "nets") for photo in photos if (twin := photo.labels.get("same_as"))
    )


def test_one_patient_written_two_ways_is_one_patient(folder):
    (folder / "labels.csv").write_text("image;grade;patient\n7_left;0;1\xa0002\n7_right;0;1002.0")
    assert {case.patient for case in read_folder(folder)} == {"1002"}


@pytest.mark.parametrize(
    ("text", "options", "referable"),
    [
        ("image,grade,DME\n7_left,0,0\n7_right,1,1", [], [False, True]),
        ("image,grade,DME\n7_left,0,1\n7_right,1,1\nTotal,1,2", [], [True, True]),
        ("image,grade,DME present?\n7_left,0,Negative\n7_right,1,Positive", [], [False, True]),
        ("image,grade,Diabetic macular edema\n7_left,High-risk PDR,0\n7_right,1,1", [], [True, True]),
        ("image,grade,DME (0-2)\n7_left,0,0\n7_right,1,1", [], [False, False]),
        ("image,grade,DME\n7_left,0,0\n7_right,1,1", ["oedema_risk=dme"], [False, False]),
        ("Foto,grade,Stadium\n7_left,4,0\n7_right,0,PDR", ["image=Foto", "Grade = stadium"], [False, True]),
    ],
)
def test_oedema_columns_and_named_columns(folder, text, options, referable):
    (folder / "labels.csv").write_text(text)
    assert [case.referable for case in read_folder(folder, None, parse_columns(options))] == referable


def test_an_oedema_column_that_is_not_read_is_named(folder, caplog):
    (folder / "labels.csv").write_text("image,grade,Maculopathy\n7_left,1,1")
    read_folder(folder)
    assert "'Maculopathy' is not read" in caplog.text


@pytest.mark.parametrize("names", [("left.jpg", "right.jpg"), ("OS/1.jpg", "OD/1.jpg"), ("IMG_01.jpg", "IMG_02.jpg")])
def test_a_folder_for_each_patient(tmp_path, names):
    rows = [f"{patient}/{name}" for patient in range(8) for name in names]
    for row in rows:
        (tmp_path / row).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / row).touch()
    (tmp_path / "labels.csv").write_text("image,grade\n" + ",0\n".join(rows) + ",not gradable")
    graded, ungradable = read_sheet(tmp_path)
    assert [(case.path, case.patient) for case in graded] == [(tmp_path / row, row[0]) for row in rows[:-1]]
    assert ungradable == [tmp_path / rows[-1]]
