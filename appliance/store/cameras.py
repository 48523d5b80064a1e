"""Each camera's calibrations under one bundle: those that it has had, and the one that waits."""

from pydantic import BaseModel

from appliance.protocol.cameras import CameraState, Change, Origin
from appliance.screening.calibration import Calibration
from appliance.store.database import Store


class Step(BaseModel):
    calibration: Calibration
    change: Change


class Undoing(BaseModel, frozen=True):
    at: float  # steady clock
    cleared_fewer: bool


class Record(BaseModel):
    camera: str
    bundle: str
    steps: list[Step] = []  # the last is in force, and undoing it leaves the one before
    proposal: Step | None = None
    note: str | None = None
    file: str | None = None  # the name of the configured calibration that the steps began from
    undone: Undoing | None = None
    starting: bool = True
    grades: int = 0
    referable: int = 0

    @property
    def in_force(self) -> Calibration | None:
        return self.steps[-1].calibration if self.steps else None

    def apply(self, step: Step, origin: Origin) -> None:
        self.steps.append(Step(calibration=step.calibration, change=step.change.model_copy(update={"origin": origin})))
        self.proposal = self.note = None

    def state(self) -> CameraState:
        return CameraState(
            **self.model_dump(include={"camera", "grades", "referable", "starting", "note"}),
            in_force=self.steps[-1].change if self.steps else None,
            proposal=self.proposal.change if self.proposal else None,
        )


def bundle_in_use(store: Store) -> str:
    """By the daemon's last note: an installed bundle that does not load is not in use."""
    return str(store.value("SELECT json_extract(value, '$.bundle') FROM meta WHERE key = 'status'") or "")


def get(store: Store, camera: str, bundle: str) -> Record:
    body = store.value("SELECT body FROM cameras WHERE bundle = ? AND camera = ?", bundle, camera)
    return Record.model_validate_json(body) if body else Record(camera=camera, bundle=bundle)


def of_bundle(store: Store, bundle: str) -> list[Record]:
    """The last to change comes first."""
    rows = store.run("SELECT body FROM cameras WHERE bundle = ? ORDER BY rowid DESC", bundle)
    return [Record.model_validate_json(body) for (body,) in rows]


def save(store: Store, record: Record) -> None:
    store.run("INSERT OR REPLACE INTO cameras VALUES (?, ?, ?)", record.camera, record.bundle, record.model_dump_json())
