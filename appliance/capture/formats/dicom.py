"""A DICOM file's photograph."""

from dataclasses import replace
from itertools import islice

import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate, generate_fragments
from pydicom.pixels import apply_color_lut, convert_color_space, get_decoder, pixel_array
from pydicom.pixels.utils import get_expected_length

from appliance.capture.formats import jpeg2000
from appliance.capture.formats.dicom_tags import Rationed, identity_of, read_tags
from appliance.capture.formats.jpeg import decode_jpeg, decode_stream
from appliance.capture.formats.jpeg_stream import JPEG_LS, LOSSLESS, START, Stream, adobe
from appliance.capture.formats.pixels import check_written, to_rgb
from appliance.capture.picture import BadFile, Clutter, Picture, check_size
from appliance.common.arrays import Image
from appliance.protocol.vocabulary import Reason

PHOTOGRAPH_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
)
_JPEG_LOSSLESS, _JPEG_2000 = (uid.JPEGLosslessSV1, uid.JPEGLossless), (uid.JPEG2000Lossless, uid.JPEG2000)
_JPEG_PROGRESSIVE = ("1.2.840.10008.1.2.4.53", "1.2.840.10008.1.2.4.55")  # retired, but `img2dcm` writes them
_NEED_GDCM = (*_JPEG_LOSSLESS, uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_RLE_HOLE = bytes(130)  # longer than a literal run
_ALWAYS_READ = (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_JPEG_2000, uid.JPEGBaseline8Bit)


def readable_syntaxes() -> list[uid.UID]:
    """Those in which every photograph decodes, lossless first. JPEG Extended is not one: it may hold 12 bits."""
    readable = [*_ALWAYS_READ, *(syntax for syntax in _NEED_GDCM if get_decoder(syntax).is_available)]
    return sorted(readable, key=lambda syntax: syntax in (uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEGLSNearLossless))


def decode_dicom(data: bytes, min_side: int | None) -> Picture:
    dataset = read_tags(data)
    if "PixelData" not in dataset:
        kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.SOPClassUID
        if kind in PHOTOGRAPH_CLASSES or kind.name == kind:
            raise BadFile(Reason.INCOMPLETE, "The DICOM has no pixels.")
        raise Clutter(f"It is a DICOM of the class {kind.name}.")
    check_size(dataset.Columns, dataset.Rows, len(data))
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        grey = dataset.PhotometricInterpretation.startswith("MONO")
        raise BadFile(Reason.NOT_COLOUR if grey else Reason.SEVERAL_PHOTOGRAPHS)
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (*_ALWAYS_READ, *_NEED_GDCM, uid.JPEGExtended12Bit, *_JPEG_PROGRESSIVE):
        raise BadFile(Reason.UNSUPPORTED, f"{syntax.name} is not read. Export as JPEG, or without compression.")
    picture = _compressed(dataset, min_side) if syntax.is_compressed else Picture(_uncompressed(dataset))
    return replace(picture, identity=identity_of(dataset))


def _uncompressed(dataset: pydicom.Dataset) -> Image:
    if len(dataset.PixelData) >= 2 * get_expected_length(dataset):
        raise BadFile(Reason.SEVERAL_PHOTOGRAPHS)
    if dataset.PhotometricInterpretation.startswith("YBR"):  # where zeros are green
        check_written(pixel_array(dataset, raw=True, view_only=True)[..., 0])
        return _with_pydicom(dataset)
    check_written(pixel_array(dataset, raw=True, view_only=True), bool(dataset.get("PlanarConfiguration")))
    return _with_pydicom(dataset)


def _compressed(dataset: pydicom.Dataset, min_side: int | None) -> Picture:
    # With one frame, all the fragments are its own. The first item is the table of offsets.
    frame = b"".join(islice(generate_fragments(Rationed(dataset.PixelData)), 1, None))
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in _JPEG_2000:
        _check_frame(dataset, *jpeg2000.size_of(frame)[:2])
        return Picture(_from_ybr(dataset, jpeg2000.decode_jpeg2000(frame, dataset.BitsStored)))
    if syntax == uid.RLELossless:
        if not len(frame) / 2 < get_expected_length(dataset) < 64 * len(frame):  # the least and most that it packs
            raise ValueError("the frame is not of its tags' size")
        if _RLE_HOLE in frame:
            raise ValueError("a hole")
        return Picture(_with_pydicom(dataset))
    stream = Stream.parse(frame)
    _check_frame(dataset, stream.height, stream.width)
    if stream.process not in (LOSSLESS, JPEG_LS):
        unmarked_rgb = not stream.colours and set(stream.sampling.values()) == {0x11}
        if dataset.PhotometricInterpretation == "RGB" and unmarked_rgb:
            stream.colours = adobe(0)
        stream.exif = b""  # DICOM's rows run from the top
        return decode_jpeg(frame, min_side, stream)
    if frame.startswith(START, stream.end + stream.end % 2):
        raise BadFile(Reason.SEVERAL_PHOTOGRAPHS)
    if stream.process == LOSSLESS and len(stream.sampling) == 3:
        stream.colours = adobe(0)
        pixels = decode_stream(stream)  # for a deeper frame only a check: GDCM passes over a cut or a hole
        if stream.precision == 8:
            return Picture(_from_ybr(dataset, pixels))
    if syntax not in readable_syntaxes():
        advice = "Install fundusbox[dicom], which brings GDCM, or export without compression."
        raise BadFile(Reason.UNSUPPORTED, f"No codec is installed for {syntax.name}. {advice}")
    dataset.PixelData = encapsulate([frame])
    return Picture(_with_pydicom(dataset))


def _check_frame(dataset: pydicom.Dataset, height: int, width: int) -> None:
    if (height, width) != (dataset.Rows, dataset.Columns):
        sizes = f"{width} x {height} pixels, but its tags say {dataset.Columns} x {dataset.Rows}"
        raise BadFile(Reason.DAMAGED, f"The DICOM's frame has {sizes}.")


def _from_ybr(dataset: pydicom.Dataset, pixels: Image) -> Image:
    return convert_color_space(pixels, "YBR_FULL", "RGB") if dataset.PhotometricInterpretation == "YBR_FULL" else pixels


def _with_pydicom(dataset: pydicom.Dataset) -> Image:
    colours = dataset.PhotometricInterpretation
    pixels = pixel_array(dataset, view_only=colours == "RGB")  # RGB, even where the tag says YBR
    if colours == "PALETTE COLOR":
        return to_rgb(apply_color_lut(pixels, dataset))
    return to_rgb(pixels, dataset.BitsStored)
