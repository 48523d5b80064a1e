import os
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from appliance.capture.decode import decode
from appliance.capture.picture import BadFile, Clutter
from deploy.synthetic import jpeg, sample
from tests.support.forms import pillow
from tests.support.pictures import dicom, encode, photograph
from tests.support.processes import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = cv2.resize(sample(), (300, 300), interpolation=cv2.INTER_AREA)


FILES = {
    "jpeg": jpeg(SMALL),
    "progressive": pillow(SMALL, "JPEG", progressive=True, quality=95),
    "png": encode(SMALL, ".png"),
    "png with alpha": pillow(np.dstack([SMALL, np.full((300, 300), 255, np.uint8)]), "PNG"),
    "bmp": encode(SMALL, ".bmp"),
    "lzw tiff": encode(SMALL, ".tif"),
    "raw tiff": pillow(SMALL, "TIFF"),
    "ophthalmic 8 bit": dicom(SMALL),
    "ophthalmic 16 bit": dicom(SMALL, uid.OphthalmicPhotography16BitImageStorage, bits=12),
    "vl photographic": dicom(SMALL, uid.VLPhotographicImageStorage, compressed=True),
    "secondary capture": dicom(SMALL, uid.SecondaryCaptureImageStorage, colours="YBR_FULL"),
}


def reason_for(data):
    with pytest.raises(BadFile) as refusal:
        decode(data)
    return refusal.value.reason


@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_the_same_picture(kind):
    assert np.abs(decode(FILES[kind]).rgb.astype(int) - SMALL).mean() < 2


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("share", [0.001, 0.3, 0.9])
def test_a_file_cut_short_or_padded_with_zeros_is_not_a_picture(kind, share):
    written = FILES[kind][: int(share * len(FILES[kind]))]
    for data in (written, written.ljust(len(FILES[kind]), b"\0")):
        assert reason_for(data) in ("damaged", "incomplete")


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "raw tiff", "ophthalmic 8 bit"])
def test_a_hole_is_found(kind):
    data, size = bytearray(FILES[kind]), len(FILES[kind])
    data[size // 2 : size // 2 + size // 10] = bytes(size // 10)
    assert reason_for(bytes(data)) in ("damaged", "incomplete")


@pytest.mark.parametrize("bars", [0, 40])
def test_a_border_of_true_zeros_is_not_mistaken_for_unwritten(bars):
    rgb = np.pad(
        SMALL * cv2.circle(np.zeros((300, 300, 1), np.uint8), (150, 150), 145, 1, -1), ((20, 20), (0, 0), (0, 0))
    )
    rgb[: 20 + bars] = rgb[320 - bars :] = 0
    for data in (encode(rgb, ".bmp"), pillow(rgb, "TIFF"), dicom(rgb)):
        assert (decode(data).rgb == rgb).all()


def test_bytes_after_the_end_marker_are_fine():
    assert (decode(FILES["jpeg"] + bytes(999) + b"trailer").rgb == decode(FILES["jpeg"]).rgb).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_all_eight_orientations_come_upright(kind, orientation):
    upright, exif = SMALL[30:270], PIL.Image.Exif()
    exif[0x0112] = orientation
    undo = {
        2: "FLIP_LEFT_RIGHT",
        3: "ROTATE_180",
        4: "FLIP_TOP_BOTTOM",
        5: "TRANSPOSE",
        6: "ROTATE_90",
        7: "TRANSVERSE",
        8: "ROTATE_270",
    }
    stored = (
        PIL.Image.fromarray(upright).transpose(PIL.Image.Transpose[undo[orientation]]) if orientation > 1 else upright
    )
    assert np.abs(decode(pillow(np.asarray(stored), kind, exif=exif)).rgb.astype(int) - upright).mean() < 3


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_pixels_equal_their_8_bit_twin(suffix, bits):
    assert (decode(encode(SMALL.astype(np.uint16) << (bits - 8), suffix)).rgb == SMALL).all()


def test_a_huge_picture_is_refused_from_its_header():
    header = b"IHDR" + struct.pack(">II", 16000, 16000) + FILES["png"][24:29]
    assert (
        reason_for(FILES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES["png"][33:])
        == "too_large"
    )
    assert reason_for(dicom(SMALL, Rows=20000, Columns=20000)) == "too_large"


def test_a_huge_file_is_refused_unread(screener, tmp_path):
    (tmp_path / "big.jpg").write_bytes(FILES["jpeg"])
    os.truncate(tmp_path / "big.jpg", 300_000_001)
    verdict = screener.screen(tmp_path / "big.jpg")
    assert (verdict.reason, verdict.sha256) == ("too_large", None)
    assert "300 MB" in verdict.message


def test_a_jpeg_is_decoded_no_larger_than_needed():
    assert decode(jpeg(np.zeros((2848, 4288, 3), np.uint8)), 1024).rgb.shape == (1068, 1608, 3)


def test_dicom_and_jpeg_twins_get_one_verdict(screener, healthy, tmp_path):
    (tmp_path / "a").write_bytes(photograph())
    (tmp_path / "b.txt").write_bytes(dicom(healthy, compressed=True))
    assert screener.screen(tmp_path / "a").scores == screener.screen(tmp_path / "b.txt").scores


def test_jpeg_ls_loads_with_gdcm_and_names_the_codec_without(tmp_path):
    (tmp_path / "raw.dcm").write_bytes(FILES["ophthalmic 8 bit"])
    run("dcmcjpls", "raw.dcm", "lossless.dcm", cwd=tmp_path)
    assert (decode((tmp_path / "lossless.dcm").read_bytes()).rgb == SMALL).all()
    script = "import sys; sys.modules['gdcm'] = None; import appliance; print(appliance.Screener().screen('lossless.dcm').message)"
    message = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "JPEG-LS" in message
    assert "GDCM" in message


def test_a_dicom_report_is_clutter():
    report = dicom(SMALL, uid.EncapsulatedPDFStorage)
    with pytest.raises(Clutter):
        decode(report[: report.index(b"\xe0\x7f\x10\x00")])


@given(
    st.sampled_from(list(FILES)), st.lists(st.tuples(st.integers(0, 600), st.integers(0, 255)), min_size=1, max_size=6)
)
def test_a_mangled_header_gives_a_picture_or_a_reason(kind, changes):
    data = bytearray(FILES[kind])
    for place, value in changes:
        data[place] = value
    try:
        assert decode(bytes(data)).rgb.shape[2] == 3
    except BadFile as refusal:
        assert str(refusal)
