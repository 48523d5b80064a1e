"""Takes photographs from a DICOM camera by C-STORE. Success is answered only once the file is durable."""

import hashlib
import logging
import ssl
from collections.abc import Callable
from pathlib import Path

from pynetdicom import AE, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from appliance.capture.formats.dicom import PHOTOGRAPH_CLASSES, readable_syntaxes
from appliance.capture.picture import MAX_BYTES
from appliance.common.files import write_durably
from appliance.config import Dicom

logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)  # its lines quote the tags
_SUCCESS, _OUT_OF_RESOURCES = 0x0000, 0xA700


def start_receiver(settings: Dicom, inbox: Path, arrived: Callable[[Path], None]) -> AE:
    def store(event: evt.Event) -> int:
        content = event.encoded_dataset()
        path = inbox / f"{hashlib.sha256(content).hexdigest()[:32]}.dcm"
        try:
            write_durably(path, content)
        except OSError:
            return _OUT_OF_RESOURCES  # the camera keeps its copy, and tries again
        arrived(path)
        return _SUCCESS

    def limit(event: evt.Event) -> None:
        message = event.assoc.dimse.message
        if message and message.data_set and message.data_set.tell() > MAX_BYTES:
            event.assoc.dul.socket.close()  # type: ignore[union-attr]

    entity = AE(settings.ae_title)
    entity.require_called_aet, entity.require_calling_aet = True, list(settings.cameras)
    entity.maximum_associations = 4
    entity.add_supported_context(Verification)
    for kind in PHOTOGRAPH_CLASSES:
        entity.add_supported_context(kind, [*readable_syntaxes()])  # refused another, a camera falls back
    tls = None
    if settings.cert_file:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    handlers: list[evt.EventHandlerType] = [(evt.EVT_C_STORE, store), (evt.EVT_PDU_RECV, limit)]
    entity.start_server((settings.host, settings.port), block=False, ssl_context=tls, evt_handlers=handlers)
    return entity
