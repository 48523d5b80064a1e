"""What becomes of a new fit, and what a manager may do with it."""

from collections.abc import Sequence
from typing import Literal

from appliance.common.errors import UserError
from appliance.protocol.cameras import Change, Forecast, Origin
from appliance.screening import tuning
from appliance.screening.calibration import Calibration
from appliance.screening.tuning import Aims, Grade, Proposal
from appliance.store import cameras
from appliance.store.cameras import Record, Step, Undoing
from appliance.store.database import Store

FEWEST_GRADES = 30  # before any change, and again before one like that which was undone
_FILE_TRUSTED_FOR = 100  # grades, at most
# Every grade moves the fit a little. Less than this is no change.
_NOTICED_SHARE = 0.03  # of the photographs
_NOTICED_MISSES = 0.2  # of the aim


def begin_from(record: Record, file: Calibration | None) -> Record:
    """A camera begins again whenever the calibration file that fits it is set, changed or taken away."""
    if file and (file.bundle != record.bundle or file.camera not in (None, record.camera)):
        file = None
    if record.file == (file.name if file else None):
        return record
    fresh = Record(camera=record.camera, bundle=record.bundle)
    if file:
        fresh.file, fresh.starting = file.name, False
        change = Change(name=file.name, grades=file.grades)
        fresh.apply(Step(calibration=file.model_copy(update={"dust": []}), change=change), "file")
    return fresh


def grades_needed(record: Record) -> int:
    """A few grades do not overrule a file that rests on many."""
    from_file = [step.change.grades for step in record.steps if step.change.origin == "file"]
    return max(FEWEST_GRADES, min(sum(from_file), _FILE_TRUSTED_FOR))


def _differ(one: Forecast, other: Forecast, aims: Aims) -> bool:
    shares = (one.routine - other.routine, one.review - other.review, one.refer - other.refer)
    misses = abs(one.missed - other.missed)
    return max(map(abs, shares)) >= _NOTICED_SHARE or misses >= _NOTICED_MISSES * aims.missed_share


def weigh(record: Record, fit: Proposal, grades: Sequence[Grade], since_undoing: int, aims: Aims) -> None:
    """Apply the fit, propose it, or say why neither. The first rule that holds decides."""
    fewer, waiting = fit.clears_fewer, record.proposal
    held = record.undone and record.undone.cleared_fewer == fewer and since_undoing < FEWEST_GRADES
    # With few grades a fit is cautious out of ignorance. That alone is no reason to load the doctor.
    hasty = record.starting and not tuning.has_enough(grades) and fit.before.missed <= aims.missed_share
    notes = (
        (not _differ(fit.before, fit.after, aims), "The grades call for no change."),
        (fewer and hasty, "The grades so far call for no change."),
        (not fewer and fit.objection, f"A change would clear more patients, but {fit.objection}."),
        (held, f"The last change was undone. Another like it needs {FEWEST_GRADES - since_undoing} more grades."),
    )
    record.proposal, record.note = None, next((note for holds, note in notes if holds), None)
    if record.note:
        return
    change = Change(name=fit.calibration.name, grades=len(grades), before=fit.before, after=fit.after)
    step = Step(calibration=fit.calibration, change=change)
    if fewer:
        record.apply(step, "automatic")
    else:
        record.proposal = waiting if waiting and _still_stands(waiting, fit, aims) else step


def take_back_if_refuted(record: Record, grades: Sequence[Grade], aims: Aims, now: float) -> None:
    """What a manager accepted holds only while the grades would still allow it."""
    last = record.steps[-1] if record.steps else None
    if last and last.change.origin in ("hub", "clinic") and tuning.objection(grades, last.calibration.cutoffs, aims):
        _undo(record, now)


def _undo(record: Record, now: float) -> None:
    record.undone = Undoing(at=now, cleared_fewer=record.steps.pop().change.origin == "automatic")
    record.proposal = record.note = None


def _still_stands(waiting: Step, fit: Proposal, aims: Aims) -> bool:
    """So that a manager can accept a proposal while the doctor goes on grading."""
    seen = waiting.change.after
    as_safe = waiting.calibration.cutoffs.clears_no_more_than(fit.calibration.cutoffs)
    return as_safe and seen is not None and not _differ(seen, fit.after, aims)


def rule(store: Store, action: Literal["accept", "undo"], camera: str, bundle: str, name: str, by: Origin) -> None:
    """`name` is the calibration that the manager saw."""
    with store.transaction():
        record = cameras.get(store, camera, bundle)
        if action == "accept":
            if not record.proposal or record.proposal.change.name != name:
                raise UserError(f"{name} is no longer what camera {camera} proposes; look again")
            record.apply(record.proposal, by)
        else:
            if not record.in_force or record.in_force.name != name:
                raise UserError(f"{name} is no longer in force for camera {camera}; look again")
            _undo(record, store.clock.now())
        cameras.save(store, record)
