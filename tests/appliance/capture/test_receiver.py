import subprocess

import pytest
from pydicom import uid
from pynetdicom import AE

from appliance.capture.decode import decode
from appliance.capture.receiver import start_receiver
from appliance.config import Dicom
from tests.support.forms import whole_files
from tests.support.processes import ROOT, free_port


@pytest.fixture
def port(tmp_path):
    (tmp_path / "inbox").mkdir()
    entity = start_receiver(settings := Dicom(port=free_port()), tmp_path / "inbox", lambda path: None)
    yield settings.port
    entity.shutdown()


def test_only_what_decodes_is_negotiated_so_that_a_camera_falls_back(port):
    camera, kind = AE(), uid.OphthalmicPhotography8BitImageStorage
    for syntax in (uid.HTJ2K, uid.HTJ2KLossless, "1.2.840.10008.1.2.4.112", uid.JPEGExtended12Bit, uid.MPEG2MPML):
        camera.add_requested_context(kind, [syntax])
    camera.add_requested_context(kind, [uid.HTJ2K, uid.JPEGBaseline8Bit])
    association = camera.associate("127.0.0.1", port, ae_title="FUNDUSBOX")
    accepted = [context.transfer_syntax[0] for context in association.accepted_contexts]
    association.release()
    assert accepted == [uid.JPEGBaseline8Bit]


def test_the_documented_command_sends_every_syntax(port, tmp_path, healthy):
    (line,) = (line for line in (ROOT / "docs/cameras.md").read_text().splitlines() if "-aec FUNDUSBOX" in line)
    files = whole_files(healthy[::4, ::4].copy())
    for name in ("raw.dcm", "deflated.dcm", "fragments.dcm", "jpeg2000.dcm"):
        (tmp_path / "photograph.dcm").write_bytes(files[name])
        subprocess.run(line.replace("11112", str(port)).split(), cwd=tmp_path, check=True)
        (received,) = (tmp_path / "inbox").iterdir()
        assert (decode(received.read_bytes()).rgb == decode(files[name]).rgb).all()
        received.unlink()
