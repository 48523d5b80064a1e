"""One photograph in the forms that cameras and their software write. Run it with a folder to have them as files."""

import io
import struct
import sys
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pydicom
import tifffile
from pydicom import uid
from pydicom.encaps import encapsulate

from deploy.synthetic import with_lesions
from tests.support.pictures import dicom, encode


def pillow(rgb, kind="JPEG", **options):
    quality = {"quality": 95} if kind in ("JPEG", "WEBP", "MPO") else {}
    PIL.Image.fromarray(np.ascontiguousarray(rgb)).save(buffer := io.BytesIO(), kind, **quality | options)
    return buffer.getvalue()


def pages(kind, first, *others):
    return pillow(
        first, kind, save_all=True, append_images=[PIL.Image.fromarray(np.ascontiguousarray(other)) for other in others]
    )


def tiff(pixels, planar=False, **options):
    pixels, config = (pixels.transpose(2, 0, 1), "separate") if planar else (pixels, "contig")
    tifffile.imwrite(buffer := io.BytesIO(), pixels, photometric="rgb", planarconfig=config, **options)
    return buffer.getvalue()


def rewritten(data, syntax=None, frame=None, fragments=1, bare=False, **tags):
    """A DICOM file again: in another syntax, with another frame, or with no preamble and no meta group."""
    dataset = pydicom.dcmread(io.BytesIO(data))
    dataset.file_meta.TransferSyntaxUID = syntax or dataset.file_meta.TransferSyntaxUID
    if frame:
        dataset.PixelData = encapsulate([frame], fragments, has_bot=False)
        dataset["PixelData"].VR = "OB"
    dataset.update(tags)
    if bare:
        dataset.preamble, dataset.file_meta = None, pydicom.FileMetaDataset()
    dataset.save_as(buffer := io.BytesIO(), **({"implicit_vr": True} if bare else {}))
    return buffer.getvalue()


def _inserted(data, marker, extra, last=False):
    place = data.rindex(marker) if last else data.index(marker)
    return data[:place] + extra + data[place:]


def _zeroed_scan_parameters(data):
    scan = data.index(b"\xff\xda")
    end = scan + 2 + struct.unpack_from(">H", data, scan + 2)[0]
    return data[: end - 3] + bytes(3) + data[end:]


QUIRKS = {
    "none": lambda data: data,
    "zeros before the end": lambda data: _inserted(data, b"\xff\xd9", bytes(40), last=True),
    "a sector of zeros before the end": lambda data: _inserted(data, b"\xff\xd9", bytes(4096), last=True),
    "fill before the end": lambda data: _inserted(data, b"\xff\xd9", b"\xff" * 30, last=True),
    "spaces before the end": lambda data: _inserted(data, b"\xff\xd9", b" " * 100, last=True),
    "junk before the end": lambda data: _inserted(data, b"\xff\xd9", b"CAM 2.1 build", last=True),
    "zeros between segments": lambda data: _inserted(data, b"\xff\xdb", bytes(3)),
    "junk before the scan": lambda data: _inserted(data, b"\xff\xda", b"junk"),
    "zeros before the last tables": lambda data: _inserted(data, b"\xff\xc4", bytes(20), last=True),
    "unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2", 1),
    "broken EXIF": lambda data: _inserted(data, b"\xff\xdb", b"\xff\xe1\0\x12Exif\0\0MM\0*\xfe\0\0\0\0\0"),
    "broken colour profile": lambda data: _inserted(data, b"\xff\xdb", b"\xff\xe2\0\x10ICC_PROFILE\0\x09\x02"),
    "a trailer": lambda data: data + b"\0\0\xff\xd8\xffSEFT",
}


def whole_files(rgb):
    """By name. All show the same photograph, pixel for pixel but for compression."""
    plain, raw, deep = pillow(rgb), dicom(rgb), rgb.astype(np.uint16)
    in_jpeg = {"syntax": uid.JPEGBaseline8Bit, "PhotometricInterpretation": "YBR_FULL_422"}
    unmarked = pillow(rgb, keep_rgb=True).replace(b"Adobe", b"other", 1)
    unmarked = unmarked.replace(b"R\x11\0G\x11\0B\x11\0", b"\1\x11\0\2\x11\0\3\x11\0").replace(
        b"\3R\0G\0B\0", b"\3\1\0\2\0\3\0"
    )
    half = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return {
        "baseline.jpg": plain,
        "optimised.jpg": pillow(rgb, optimize=True),
        "progressive.jpg": pillow(rgb, progressive=True),
        "restarts.jpg": pillow(rgb, restart_marker_rows=1),
        "samsung.jpg": _zeroed_scan_parameters(plain),
        "padded.jpg": QUIRKS["zeros before the end"](plain),
        "with-preview.jpg": pages("MPO", rgb, half),
        "photograph.png": encode(rgb, ".png"),
        "deep.png": encode(deep << 4, ".png"),
        "photograph.bmp": encode(rgb, ".bmp"),
        "lossy.webp": pillow(rgb, "WEBP", method=0),
        "lossless.webp": pillow(rgb, "WEBP", lossless=True, method=0, quality=0),
        "photograph.jp2": pillow(rgb, "JPEG2000"),
        "raw.tif": pillow(rgb, "TIFF"),
        **{
            f"{kind}.tif": pillow(rgb, "TIFF", compression=kind)
            for kind in ("tiff_lzw", "tiff_adobe_deflate", "packbits")
        },
        "jpeg.tif": pillow(rgb, "TIFF", compression="jpeg", quality=95),
        "deep.tif": tiff(deep * 257, compression="zlib"),
        "tiles.tif": tiff(rgb, tile=(128, 128)),
        "planar.tif": tiff(rgb, planar=True),
        "planar-deep.tif": tiff(deep * 257, planar=True, byteorder=">"),
        "planar-12-bit-tiles.tif": tiff(deep << 4, planar=True, tile=(128, 128), compression="zlib", predictor=True),
        "thumbnail-first.tif": pages("TIFF", rgb[::8, ::8], rgb, half),
        "raw.dcm": raw,
        "deep.dcm": dicom(rgb, uid.OphthalmicPhotography16BitImageStorage, bits=12),
        "no-preamble.dcm": raw[132:],
        "bare.dcm": rewritten(raw, bare=True),
        "deflated.dcm": rewritten(raw, uid.DeflatedExplicitVRLittleEndian),
        "fragments.dcm": rewritten(raw, frame=plain, fragments=6, **in_jpeg),
        "rgb-frame.dcm": rewritten(raw, uid.JPEGBaseline8Bit, pillow(rgb, keep_rgb=True)),
        "unmarked-rgb-frame.dcm": rewritten(raw, uid.JPEGBaseline8Bit, unmarked),
        "jpeg2000.dcm": rewritten(raw, uid.JPEG2000Lossless, pillow(rgb, "JPEG2000", no_jp2=True)),
    }


def on_a_page(rgb, paper=(235, 235, 235), left=100, top=300):
    page = np.full((len(rgb) + 500, rgb.shape[1] + 900, 3), paper, np.uint8)
    page[:120], ink = (30, 70, 140), (0, 0, 0) if sum(paper) > 300 else (255, 255, 255)
    for row in range(160, len(page), 40):
        cv2.putText(page, "PATIENT NAME 000123  " * 9, (20, row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, ink, 2)
    page[top : top + len(rgb), left : left + rgb.shape[1]] = rgb
    return page


if __name__ == "__main__":
    folder, diseased = Path(sys.argv[1]), with_lesions(60)
    folder.mkdir()
    for name, content in (whole_files(diseased) | {"page.png": encode(on_a_page(diseased), ".png")}).items():
        (folder / name).write_bytes(content)
