"""A DICOM file's photograph, patient, eye and time."""

import io
import logging
import re
from datetime import date, datetime

import pydicom
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array

from appliance.capture.decode import decode_jpeg
from appliance.capture.names import Identity, eye_of
from appliance.capture.picture import BadFile, Clutter, Picture, check_size, check_written, to_rgb
from appliance.protocol.vocabulary import Eye, Reason

logging.getLogger("pydicom").setLevel(logging.CRITICAL)  # its lines quote the tags
PHOTOGRAPH_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
)
_PLACEHOLDER = re.compile(r"0*|[-_?. ]+|anon\w*|unknown|none|null|n/?a|no ?id", re.IGNORECASE)


def decode_dicom(data: bytes, min_side: int | None) -> Picture:
    try:
        return _decode(data, min_side)
    except BadFile:
        raise
    except Exception as error:  # pydicom and its codecs raise many types on a cut file
        raise BadFile(Reason.DAMAGED, "It does not decode as a whole DICOM.") from error


def _decode(data: bytes, min_side: int | None) -> Picture:
    if uid.DeflatedExplicitVRLittleEndian.encode() in data[:1024]:  # it would be inflated before its size is known
        raise BadFile(Reason.UNSUPPORTED, "Deflated DICOM is not read. Export with another transfer syntax.")
    # Values this large are read only when used, so that an oversized file is refused from its header.
    dataset = pydicom.dcmread(io.BytesIO(data), defer_size=1 << 20)
    if "PixelData" not in dataset:
        kind = dataset.file_meta.MediaStorageSOPClassUID
        if kind in PHOTOGRAPH_CLASSES or kind.name == kind:
            raise BadFile(Reason.INCOMPLETE, "The DICOM has no pixels.")
        raise Clutter(f"It is a DICOM of the class {kind.name}.")
    check_size(dataset.Columns, dataset.Rows)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise BadFile(Reason.UNSUPPORTED, "The DICOM has several frames.")
    syntax, colours = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    if syntax == uid.JPEGBaseline8Bit and colours.startswith("YBR"):
        return Picture(*decode_jpeg(get_frame(dataset.PixelData, 0), min_side), _identity(dataset))
    if syntax.is_compressed:
        _check_codec(syntax)
    else:
        stored = pixel_array(dataset, raw=True, view_only=True)
        check_written(stored[..., 2] if stored.ndim == 3 and dataset.get("PlanarConfiguration") else stored)
    pixels = pixel_array(dataset, view_only=colours == "RGB")  # RGB, even where the tag says YBR
    if colours == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    return Picture(to_rgb(pixels), identity=_identity(dataset))


def _check_codec(syntax: uid.UID) -> None:
    try:
        available = get_decoder(syntax).is_available
    except NotImplementedError:
        available = False
    if not available:
        advice = "Install fundusbox[dicom], which brings GDCM, or export without compression."
        raise BadFile(Reason.UNSUPPORTED, f"No codec is installed for {syntax.name}. {advice}")


def _identity(dataset: pydicom.Dataset) -> Identity:
    eyes = (eye_of(str(dataset.get(tag) or "")) for tag in ("ImageLaterality", "Laterality"))
    return Identity(
        patient_id=_text(dataset, "PatientID"),
        patient_name=str(dataset.get("PatientName") or "").replace("^", " ").strip() or None,
        eye=next((eye for eye in eyes if eye != Eye.UNKNOWN), Eye.UNKNOWN),
        taken=_taken(dataset),
        birth_date=_birth_date(dataset),
        issuer=_text(dataset, "IssuerOfPatientID"),
        accession=_text(dataset, "AccessionNumber"),
    )


def _text(dataset: pydicom.Dataset, keyword: str) -> str | None:
    text = str(dataset.get(keyword) or "").strip()
    return None if _PLACEHOLDER.fullmatch(text) else text


def _birth_date(dataset: pydicom.Dataset) -> date | None:
    try:
        born = date.fromisoformat(re.sub(r"\D", "", str(dataset.get("PatientBirthDate"))))
    except ValueError:
        return None
    return born if born > date(1900, 1, 1) else None  # cameras fill an empty box with that day, or an earlier one


def _taken(dataset: pydicom.Dataset) -> datetime | None:
    pairs = (
        f"{dataset.get(f'{stem}Date')}{dataset.get(f'{stem}Time')}" for stem in ("Acquisition", "Content", "Study")
    )
    for stamp in (str(dataset.get("AcquisitionDateTime")), *pairs):
        if found := re.fullmatch(r"((?:19|2\d)\d{10})(\d\d)?(?:\.\d*)?([+-]\d{4})?", stamp.strip()):
            zone = found[3] or dataset.get("TimezoneOffsetFromUTC") or ""
            try:
                taken = datetime.strptime(f"{found[1]}{found[2] or '00'}{zone}", "%Y%m%d%H%M%S" + "%z" * bool(zone))
            except ValueError:
                continue
            return taken if zone else taken.astimezone()
    return None
