"""Every ordinary file is read, and no broken one is."""

import io
import json
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from appliance.capture.decode import decode
from appliance.capture.names import Identity
from appliance.capture.picture import BadFile
from deploy.synthetic import sample, with_lesions
from tests.support.forms import QUIRKS, pages, pillow, rewritten, tiff, whole_files
from tests.support.pictures import dicom, encode
from tests.support.processes import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RGB = cv2.resize(with_lesions(60), (600, 600), interpolation=cv2.INTER_AREA)
OTHER = cv2.resize(sample(), (600, 600), interpolation=cv2.INTER_AREA)[:, ::-1]
FILES = whole_files(RGB)
JPEGS = ["baseline.jpg", "optimised.jpg", "progressive.jpg", "restarts.jpg", "samsung.jpg"]


def reason_for(data):
    with pytest.raises(BadFile) as refusal:
        decode(data)
    return refusal.value.reason


def differs(data, rgb=RGB):
    return np.abs(decode(data).rgb.astype(int) - rgb).mean()


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_picture(name):
    assert differs(FILES[name]) < 2


@pytest.mark.parametrize("name", JPEGS)
def test_a_quirk_changes_no_pixel(name):
    for quirk, change in QUIRKS.items():
        assert (decode(change(FILES[name])).rgb == decode(FILES[name]).rgb).all(), quirk


@pytest.mark.parametrize("size", range(300, 364, 8))
def test_padding_is_told_from_a_black_border_that_is_coded_as_zeros(size):
    data = pillow(np.pad(RGB[::4, ::4], ((0, size), (0, size), (0, 0))), optimize=True)
    assert (decode(QUIRKS["zeros before the end"](data)).rgb == decode(data).rgb).all()


def test_a_progressive_jpeg_needs_every_scan():
    data, start, cuts = FILES["progressive.jpg"], FILES["progressive.jpg"].index(b"\xff\xda"), 0
    while (start := data.find(b"\xff\xda", start + 2)) > 0:
        assert reason_for(data[:start] + b"\xff\xd9") == "damaged"
        cuts += 1
    assert cuts == 9


def broken(data, fault, start, length):
    return {
        "cut": data[:start],
        "cut and closed": data[:start] + b"\xff\xd9",
        "cut and padded": data[:start].ljust(len(data) - 2, b"\0") + data[-2:],
        "hole": data[:start] + bytes(len(data[start : start + length])) + data[start + length :],
        "gap": data[:start] + data[start + length :],
    }[fault]


@settings(max_examples=300)
@given(
    st.sampled_from(list(FILES)),
    st.sampled_from(list(QUIRKS)),
    st.sampled_from(["cut", "cut and closed", "cut and padded", "hole", "gap"]),
    st.integers(0, 999),
    st.sampled_from([512, 4096, 65536]),
)
def test_no_cut_hole_or_quirk_turns_a_diseased_photograph_routine(screener, name, quirk, fault, place, length):
    data = QUIRKS[quirk](FILES[name]) if name in JPEGS else FILES[name]
    data = broken(data, fault, len(data) * place // 1000, length)
    try:
        verdict = screener.screen_bytes(data, Identity()).verdict
    except BadFile:
        return
    assert verdict.outcome != "routine"


@pytest.mark.parametrize("name", [name for name in FILES if name not in ("with-preview.jpg", "thumbnail-first.tif")])
def test_a_hole_in_the_retina_is_found(name):
    data = FILES[name]
    assert reason_for(broken(data, "hole", len(data) // 2, len(data) // 40)) in ("damaged", "incomplete")


@pytest.mark.parametrize("command", ["dcmcjpeg +eb +fs 4 -ot", "dcmcjpeg +ee", "dcmcjpeg +e1", "dcmcjpls", "dcmcrle"])
@pytest.mark.parametrize("source", ["raw.dcm", "deep.dcm"])
def test_dcmtk_s_frames_are_read_whole_and_refused_cut(tmp_path, command, source):
    (tmp_path / "in.dcm").write_bytes(FILES[source])
    run(*command.split(), "in.dcm", "out.dcm", cwd=tmp_path)
    data = (tmp_path / "out.dcm").read_bytes()
    if (command, source) == ("dcmcjpeg +ee", "deep.dcm"):
        assert reason_for(data) == "unsupported"  # 12-bit JPEG
        return
    assert differs(data) < 2.5
    frame = b"".join(list(pydicom.encaps.generate_fragments(pydicom.dcmread(io.BytesIO(data)).PixelData))[1:])
    for fault in ("cut and closed", "hole"):
        assert reason_for(rewritten(data, frame=broken(frame, fault, len(frame) // 2, 4096))) == "damaged"


def test_a_black_bar_is_no_unwritten_part():
    cut_alike = np.maximum(RGB[50:-50], 1)  # as cameras cut it, with a border that is not quite black
    for bars in ((0, 60), (60, 0), (20, 60)):
        rgb = np.pad(cut_alike, (bars, (0, 0), (0, 0)))
        for data in (pillow(rgb, "TIFF"), encode(rgb, ".bmp"), dicom(rgb), tiff(rgb, planar=True)):
            assert differs(data, rgb) == 0
    cut_alike[400:] = 0
    assert reason_for(pillow(cut_alike, "TIFF")) == "incomplete"


@pytest.mark.parametrize("brightness", [0.03, 0.1, 0.2])
def test_a_dark_photograph_is_as_dark_at_any_depth(brightness):
    dark = (RGB * brightness).astype(np.uint8)
    deep = dark.astype(np.uint16)
    noisy = (deep << 8) + np.random.default_rng(0).integers(256, size=dark.shape, dtype=np.uint16)
    png, bits = encode(noisy >> 4, ".png"), b"sBIT\x0c\x0c\x0c"
    for data in (
        *(encode(deep * factor, suffix) for factor in (16, 256, 257) for suffix in (".png", ".tif")),
        rewritten(dicom(dark, bits=16), PixelData=noisy.tobytes()),
        rewritten(dicom(dark, bits=12), PixelData=(noisy >> 4).tobytes()),
        tiff(noisy, extratags=[(281, "H", 3, (65535,) * 3)]),
        png[:33] + b"\0\0\0\3" + bits + struct.pack(">I", zlib.crc32(bits)) + png[33:],
    ):
        assert differs(data, dark) == 0


@pytest.mark.parametrize(("bits", "brightness"), [(16, 0.2), (16, 0.1), (12, 0.2), (12, 0.1), (12, 0.99)])
def test_a_photograph_that_states_no_depth_is_not_brightened(bits, brightness):
    levels = RGB * brightness * 2 ** (bits - 8)
    for noise in (0, np.random.default_rng(0).integers(8, size=RGB.shape)):
        assert differs(encode((levels + noise).astype(np.uint16), ".png"), RGB * brightness) < 1


def test_a_progressive_jpeg_is_read_inside_dicom(tmp_path):
    (tmp_path / "in.jpg").write_bytes(FILES["progressive.jpg"])
    run("img2dcm", "in.jpg", "out.dcm", cwd=tmp_path)
    data = (tmp_path / "out.dcm").read_bytes()
    assert differs(data) < 2
    assert reason_for(data.replace(b"\xff\xda", b"\xff\xd9", 2).replace(b"\xff\xd9", b"\xff\xda", 1)) == "damaged"


def test_a_second_page_or_frame_is_a_second_photograph():
    two = np.stack([RGB, OTHER]).tobytes()
    for data in (
        *(pages(kind, RGB, OTHER) for kind in ("TIFF", "MPO", "PNG", "WEBP")),
        pages("TIFF", RGB, RGB[::8, ::8], OTHER[::2, ::2]),
        pillow(RGB) + pillow(OTHER),
        rewritten(FILES["raw.dcm"], PixelData=two, NumberOfFrames=2),
        rewritten(FILES["raw.dcm"], PixelData=two),
    ):
        assert reason_for(data) == "several_photographs"
    assert differs(pages("TIFF", RGB, np.full((500, 500, 3), 255, np.uint8), RGB)) == 0


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("layout", [{}, {"byteorder": ">"}])
def test_a_page_below_a_page_is_a_pyramid_level_or_a_second_photograph(layout, compression):
    def above(*levels):
        with tifffile.TiffWriter(buffer := io.BytesIO(), **layout) as writer:
            writer.write(RGB, subifds=len(levels), compression=compression)
            for level in levels:
                writer.write(level, compression=compression)
        return buffer.getvalue()

    assert differs(above(RGB[::2, ::2], RGB[::4, ::4])) == 0
    assert reason_for(above(RGB[::2, ::2], OTHER)) == "several_photographs"


def _bombs():
    small = RGB[::10, ::10]
    raw, jpeg, stream = dicom(small), pillow(small, keep_rgb=True), pillow(small, "JPEG2000", no_jp2=True)
    size, pixels = jpeg.index(b"\xff\xc0") + 5, raw.index(b"\xe0\x7f\x10\0")
    huge_stream = stream[:8] + struct.pack(">6I", 9000, 9000, 0, 0, 9000, 9000) + stream[32:]
    items, end = b"\xfe\xff\0\xe0\0\0\0\0" * 1_000_000, b"\xfe\xff\xdd\xe0\0\0\0\0"
    meta = rewritten(raw, uid.DeflatedExplicitVRLittleEndian)
    meta = meta[: 144 + struct.unpack_from("<I", meta, 140)[0]]
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(10_000_000)) + packer.flush(zlib.Z_FULL_FLUSH)
    sequence = b"\x40\0\x55\x05SQ\0\0\xff\xff\xff\xff" + items + end
    return {
        "jpeg-frame.dcm": rewritten(
            raw, uid.JPEGBaseline8Bit, jpeg[:size] + struct.pack(">HH", 30000, 30000) + jpeg[size + 4 :]
        ),
        "jpeg2000-frame.dcm": rewritten(raw, uid.JPEG2000Lossless, huge_stream),
        "rle-frame.dcm": rewritten(
            raw, uid.RLELossless, struct.pack("<16I", 3, 64, 66, 68, *[0] * 12) + b"\x81\0" * 4_000_000
        ),
        "tags.dcm": rewritten(raw, uid.JPEG2000Lossless, huge_stream, Rows=9000, Columns=9000),
        "items.dcm": raw[:pixels] + sequence + raw[pixels:],
        "deflated-items.dcm": meta + zlib.compress(sequence, wbits=-15),
        "fragments.dcm": rewritten(raw, uid.JPEGBaseline8Bit, jpeg)[:-8] + items + end,
        "deflated.dcm": meta + block * 200 + packer.flush(),
        "huge.jp2": huge_stream,
        "segments.jpg": jpeg[:2] + b"\xff\xfe\0\2" * 2_000_000 + jpeg[2:],
    }


def test_a_small_file_cannot_take_the_memory(tmp_path):
    for name, data in _bombs().items():
        (tmp_path / name).write_bytes(data)
    script = """
import json, pathlib, resource
from appliance.capture.decode import BadFile, decode
import appliance.capture.formats.dicom
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)  # what `ulimit -v` sets
for path in pathlib.Path().iterdir():
    try:
        decode(path.read_bytes())
    except BadFile as refusal:
        print(json.dumps([path.name, refusal.reason]))
"""
    reasons = dict(map(json.loads, subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).splitlines()))
    assert reasons.keys() == {path.name for path in tmp_path.iterdir()}
    assert set(reasons.values()) == {"damaged", "too_large"}
