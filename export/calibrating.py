"""A camera's calibration from a labelled folder, by the same code as on the appliance."""

from functools import cache
from pathlib import Path

from appliance.capture.decode import read_bytes
from appliance.capture.names import Identity
from appliance.capture.opening import open_retina
from appliance.capture.picture import BadFile
from appliance.common.errors import UserError
from appliance.protocol.cameras import Change
from appliance.screener import Screener
from appliance.screening import tuning
from appliance.screening.camera import Camera, camera_name
from appliance.screening.dust import Dust, Shade, Speck
from appliance.screening.tuning import Aims, Grade, Proposal, Reading
from export.evaluation import screener_for
from export.extraction import Workers
from export.papers.tables import table
from export.sheets import Labelled

_ONE_CAMERA = 0.9  # of the photographs must have one size
_DUST_FROM = 100  # photographs, the last in the folder


def learn_dust(paths: list[Path]) -> tuple[str | None, tuple[Speck, ...]]:
    """The camera's name and its specks; neither, if the photographs differ in size."""
    shades: dict[str, list[Shade]] = {}
    for path in paths[-_DUST_FROM:]:
        try:
            picture, outline, _ = open_retina(read_bytes(path))
        except BadFile:
            continue
        name = camera_name(picture.rgb.shape[1] / picture.scale, picture.rgb.shape[0] / picture.scale)
        shades.setdefault(name, []).append(Shade(picture.rgb, outline))
    for name, own in shades.items():
        if len(own) >= _ONE_CAMERA * sum(map(len, shades.values())):
            dust = Dust()
            for shade in own:
                dust.learn(shade)
            return name, tuple(dust.specks())
    return None, ()


@cache
def _wiping_screener(bundle: str, camera: str | None, specks: tuple[Speck, ...]) -> Screener:
    screener, wiped = Screener(bundle), Camera(dust=Dust.of_specks(list(specks)))
    screener.cameras = lambda name: wiped if name == camera else Camera()
    return screener


def _reading(bundle: str, camera: str | None, specks: tuple[Speck, ...], path: Path) -> Reading | None:
    try:
        assessment = _wiping_screener(bundle, camera, specks).assess(read_bytes(path), Identity())
    except BadFile:
        return None
    return assessment.triage.reading if camera in (None, assessment.camera) else None


def calibrate(bundle: str, cases: list[Labelled], aims: Aims, workers: Workers) -> Proposal:
    manifest = screener_for(bundle).bundle.manifest
    camera, specks = learn_dust([case.path for case in cases])
    readings = workers.map(_reading, [(bundle, camera, specks, case.path) for case in cases], "Screening")
    grades = [Grade(own, case.referable, case.chance) for case, own in zip(cases, readings, strict=True) if own]
    if not grades:
        raise UserError("none of the labelled photographs is gradable")
    # A photograph that had one chance in twenty of being graded stands for twenty in the camera's stream.
    stream = [grade.reading for grade in grades for _ in range(round(1 / grade.chance))]
    proposal = tuning.propose(manifest, stream, grades, aims)
    calibration = proposal.calibration.model_copy(update={"camera": camera, "dust": list(specks)})
    return proposal.model_copy(update={"calibration": calibration})


def before_and_after(proposal: Proposal) -> str:
    own = proposal.calibration
    rows = Change(name=own.name, grades=own.grades, before=proposal.before, after=proposal.after).rows()
    return table(f"From {own.grades} grades", ["", "Before", "After"], [list(row) for row in rows])
