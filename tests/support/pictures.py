"""Photographs in the forms that cameras write."""

import io
from functools import cache

import cv2
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from deploy.synthetic import jpeg, sample, with_lesions


def encode(rgb, suffix, *options):
    return cv2.imencode(suffix, np.ascontiguousarray(rgb[..., ::-1]), list(options))[1].tobytes()


@cache
def _eye(diseased, right):
    rgb = with_lesions(40) if diseased else sample()
    return rgb[:, ::-1] if right else rgb


def photograph(number=0, diseased=False, right=False):
    """A JPEG whose pixels are its number's alone: the number's bits are faint blocks in the black corner."""
    rgb = _eye(diseased, right).copy()
    for bit in range(number.bit_length()):
        top, left = 32 + 16 * (bit // 16), 32 + 16 * (bit % 16)
        rgb[top : top + 16, left : left + 16] += 8 * (number >> bit & 1)
    return jpeg(rgb)


def dicom(rgb, kind=uid.OphthalmicPhotography8BitImageStorage, colours="RGB", compressed=False, bits=8, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = kind
    pixels = convert_color_space(rgb, "RGB", colours) if colours == "YBR_FULL" else rgb
    dataset.set_pixel_data(
        np.ascontiguousarray(pixels.astype(np.uint16) << (bits - 8) if bits > 8 else pixels), colours, bits
    )
    if compressed:
        dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation = uid.JPEGBaseline8Bit, "YBR_FULL_422"
        dataset.PixelData = encapsulate([jpeg(rgb)])
        dataset["PixelData"].VR = "OB"
    for name, value in tags.items():
        setattr(dataset, name, value)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
