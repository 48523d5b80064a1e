"""A DICOM file's tags, read within limits, and the patient, eye and time that they state."""

import io
import logging
import re
import warnings
import zlib
from datetime import date, datetime

import pydicom
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset

from appliance.capture.names import Identity, eye_of
from appliance.capture.picture import MAX_BYTES, BadFile
from appliance.protocol.vocabulary import Eye, Reason

# Their lines quote the tags, which name patients.
logging.getLogger("pydicom").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module=r"pydicom\.")
_PLACEHOLDER = re.compile(r"0*|[-_?. ]+|anon\w*|unknown|none|null|n/?a|no ?id", re.IGNORECASE)
_MOST_READS = 60_000  # pydicom makes two or three for a tag, an item or a fragment
_LONGEST_TEXT = 4096
_PIXEL_GROUPS = (0x0028, 0x7FE0)
_STEP = 1 << 22


class Rationed(io.BytesIO):
    """pydicom builds an object for every item in a file. This stops it before a million of them fill the memory."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > _MOST_READS:
            if not any(super().read(64)):  # zeros read as empty tags
                raise BadFile(Reason.INCOMPLETE, "Part of the DICOM is unwritten zeros.")
            raise BadFile(Reason.TOO_LARGE, "The DICOM has tens of thousands of tags, items or fragments.")
        return super().read(size)


def read_tags(data: bytes) -> pydicom.Dataset:
    file = Rationed(data)
    file.seek(next((place + 4 for place in (128, 0) if data.startswith(b"DICM", place)), 0))
    start = file.tell()
    meta = pydicom.FileMetaDataset(read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2))
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        dataset = _read_inflated(_inflated(memoryview(data)[file.tell() :]))
        dataset.file_meta = meta
    else:
        file.seek(0)
        # Values this large are read only when used, so that an oversized file is refused from its header.
        dataset = pydicom.dcmread(Rationed(data[4:]) if start == 4 else file, defer_size=1 << 20, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):  # a bare data set, as old cameras and archives write
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    for tag in list(dataset.keys()):  # a name of a million parts would be a million objects too
        length = getattr(dataset.get_item(tag, keep_deferred=True), "length", 0)
        if length > _LONGEST_TEXT and tag.group not in _PIXEL_GROUPS:
            del dataset[tag]
    return dataset


def _read_inflated(data: bytes) -> pydicom.Dataset:
    """It has no checksum, but a hole changes its length, so that the pixels no longer end where the next tag begins."""
    dataset = read_dataset(Rationed(data), False, True)
    if isinstance(pixels := dataset.get_item("PixelData"), RawDataElement):
        after = data[pixels.value_tell + pixels.length :][:6]
        if not re.fullmatch(rb"|..\0\0UL|..[\x10-\xff]\0LO|\xfa\xff\xfa\xffSQ|\xfc\xff\xfc\xffOB", after, re.DOTALL):
            raise ValueError("a hole")
    return dataset


def _inflated(deflated: memoryview) -> bytes:
    """Measured first and kept only then, so that a small file cannot fill the memory."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    limit = min(MAX_BYTES, max(50_000_000, 100 * len(deflated)))  # a photograph shrinks far less
    for place in range(0, len(deflated), _STEP // 1000):  # deflate packs about a thousand bytes in one at best
        size += len(inflater.decompress(deflated[place : place + _STEP // 1000]))
        if size > limit:
            raise BadFile(Reason.TOO_LARGE, f"It inflates to more than {limit / 1e6:.0f} MB.")
        if inflater.eof:
            break
    return zlib.decompress(deflated, -zlib.MAX_WBITS, size)


def identity_of(dataset: pydicom.Dataset) -> Identity:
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
