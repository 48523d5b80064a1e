"""Fits a camera's calibration to doctors' grades: first the share of misses, then the review budget.

The grades give the chance that an eye is referable at each score. The camera's own stream, graded or
not, then says what any cutoffs would clear, miss and send to the doctor.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from appliance.common.arrays import Bools, Floats
from appliance.protocol.cameras import Forecast
from appliance.protocol.manifest import Manifest, Section
from appliance.screening.calibration import Calibration
from appliance.screening.cutoffs import Cutoffs, Standing
from appliance.screening.fusion import logit, sigmoid

_WANTED = 100, 15  # grades, and of them referable and not, at which the starting sample ends
_FEWEST = 50, 5  # the same, below which nothing may clear more patients
# A new camera's sample for the doctor. Few eyes lie near the threshold, and they teach the most.
_STARTING_CHANCES = {0.02: 0.1, 0.1: 0.25, 0.98: 0.7, 1.0: 0.4}  # up to this score: this chance
_CARELESS = 0.01  # share of the grades taken to be wrong whatever the photograph shows
_FURTHEST = 2.5  # logits; no grades can raise the line for clearing, or lower that for referring, by more
_SURE = 0.97  # chance of disease above which a review is not worth a doctor's time
_CONFIDENCE = 0.9  # of the bound on misses that a manager sees
_TO_CLEAR_MORE = 0.75  # how sure it must be that misses stay within the aim
_TOLERATED = 1.6  # times the aim: misses that are within the noise of a hundred grades
_PRICE_OF_MISSES = 8  # to miss 1 more in 100 referable eyes, it must clear this many more in 100 photographs
_BOUND = 3  # times the aim: the most misses that a plain count of the grades may show
_MOVES = np.arange(-80, 81) / 10  # logits, from the bundle's own lines
_TIGHTER, _BOLDER = _MOVES[_MOVES < 0], _MOVES[(_MOVES > 0) & (_MOVES <= _FURTHEST)]


class Aims(Section):
    missed_share: float = Field(0.025, gt=0, le=0.1, description="Of referable eyes, called routine")
    review_budget: float = Field(0.15, ge=0, le=0.5)


class Reading(NamedTuple):
    """What tuning needs of one gradable photograph. The first three are a `Standing`."""

    score: float
    highest: float
    lowest: float
    held: bool  # something besides its score keeps it from routine


class Grade(NamedTuple):
    reading: Reading
    referable: bool
    chance: float = 1.0  # that the photograph was sent


class Proposal(Section):
    calibration: Calibration
    before: Forecast
    after: Forecast
    objection: str | None = Field(description="Why the evidence does not yet allow it to clear more patients")

    @property
    def clears_fewer(self) -> bool:
        return self.after.routine <= self.before.routine and self.after.missed <= self.before.missed


def starting_chance(reading: Reading) -> float:
    return next(chance for top, chance in _STARTING_CHANCES.items() if sigmoid(reading.score) <= top)


def has_enough(grades: Sequence[Grade], least: tuple[int, int] = _WANTED) -> bool:
    referable = sum(grade.referable for grade in grades)
    return len(grades) >= least[0] and min(referable, len(grades) - referable) >= least[1]


def sort(readings: Sequence[Reading] | Floats, cutoffs: Cutoffs) -> tuple[Bools, Bools, Bools]:
    """Which are routine, review and refer."""
    *scores, held = np.asarray(readings, float).T
    standing = Standing(*scores)
    disputed, positive = cutoffs.disputed(standing), cutoffs.positive(standing)
    review = disputed | ((held > 0) & ~positive)
    return ~review & ~positive, review, ~review & positive


class _Lines:
    """Every plausible line from score to risk, with its posterior weight, on a grid."""

    def __init__(self, grades: Sequence[Grade]) -> None:
        log_slope, middle = (axis.ravel() for axis in np.meshgrid(np.linspace(-1, 1, 21), np.linspace(-5, 6, 56)))
        slope, offset = np.exp(log_slope), -np.exp(log_slope) * middle
        # A photograph is sent by its score alone, so the chance of that does not bias the risk at a score.
        scores, truth = np.array([(grade.reading.score, grade.referable) for grade in grades], float).T
        risk = _CARELESS + (1 - 2 * _CARELESS) * sigmoid(np.outer(slope, scores) + offset[:, None])
        support = np.log(np.where(truth > 0, risk, 1 - risk)).sum(axis=1)
        support -= ((log_slope / 0.35) ** 2 + (middle / 3) ** 2) / 2  # drawn toward the bundle's own line
        plausible = support > support.max() - 10
        weights = np.exp(support[plausible] - support.max())
        self.slope, self.offset, self.weights = slope[plausible], offset[plausible], weights / weights.sum()

    def risks(self, scores: Floats) -> Floats:
        """(line, case)."""
        return sigmoid(np.outer(self.slope, scores) + self.offset[:, None])


def propose(
    manifest: Manifest, stream: Sequence[Reading], grades: Sequence[Grade], aims: Aims, now: Calibration | None = None
) -> Proposal:
    """`stream` is the camera's recent gradable photographs, graded or not; `now` is the calibration in force."""
    lines, readings, shipped = _Lines(grades), np.array(stream, float), Cutoffs.of(manifest.decision)
    slope, offset = float(lines.weights @ lines.slope), float(lines.weights @ lines.offset)
    risks = lines.risks(readings[:, 0])
    shares = risks / risks.sum(axis=1, keepdims=True)  # of all the referable eyes, by each line
    expected = lines.weights @ shares

    def likely(routine: Bools) -> float:
        return float(expected @ routine)

    def at_worst(routine: Bools, confidence: float = _TO_CLEAR_MORE) -> float:
        return float(np.quantile(shares @ routine, confidence, weights=lines.weights, method="inverted_cdf"))

    def forecast(cutoffs: Cutoffs) -> Forecast:
        routine, review, refer = sort(readings, cutoffs)
        return Forecast(
            routine=routine.mean(),
            review=review.mean(),
            refer=refer.mean(),
            missed=likely(routine),
            missed_at_most=at_worst(routine, _CONFIDENCE),
        )

    def cleared(move: float) -> Bools:
        return sort(readings, shipped.moved(move, move))[0]

    def worth(move: float) -> float:
        return float(cleared(move).mean()) - _PRICE_OF_MISSES * likely(cleared(move))

    def affordable(move: float) -> bool:
        return bool(sort(readings, shipped.moved(clear, move))[1].mean() <= aims.review_budget)

    # A hundred grades are few, so the bundle's line for clearing stays unless they speak clearly against it.
    clear: float
    if likely(cleared(0)) > _TOLERATED * aims.missed_share:
        clear = max((move for move in _TIGHTER if likely(cleared(move)) <= aims.missed_share), default=_TIGHTER[0])
    else:
        clear = max([0, *(move for move in _BOLDER if at_worst(cleared(move)) <= aims.missed_share)], key=worth)
    # To keep the budget it may refer the upper half of the band that the committee would not clear, and no more.
    least = max(clear - max(0, shipped.margin_routine) / 2, -_FURTHEST)
    worthwhile = _MOVES[(least < _MOVES) & (slope * (shipped.refer + _MOVES) + offset <= logit(_SURE))]
    cutoffs = shipped.moved(clear, max(filter(affordable, worthwhile), default=least))
    return Proposal(
        calibration=Calibration(
            bundle=manifest.version, slope=round(slope, 3), offset=round(offset, 3), cutoffs=cutoffs, grades=len(grades)
        ),
        before=forecast(now.cutoffs if now else shipped),
        after=forecast(cutoffs),
        objection=objection(grades, cutoffs, aims),
    )


def objection(grades: Sequence[Grade], cutoffs: Cutoffs, aims: Aims) -> str | None:
    bound, ill = _BOUND * aims.missed_share, [grade for grade in grades if grade.referable]
    if not has_enough(grades, _FEWEST):
        return (
            f"it needs {_FEWEST[0]} grades, {_FEWEST[1]} of them referable and {_FEWEST[1]} not; "
            f"there are {len(grades)}, of which {len(ill)} are referable"
        )
    # The lines forgive a stray grade. A count does not, so disease that the model cannot see shows here.
    missed = sort([grade.reading for grade in ill], cutoffs)[0]
    seen = np.average(missed, weights=[1 / grade.chance for grade in ill])
    if missed.sum() > 1 and seen > bound:
        return f"it would have cleared {missed.sum()} of the {len(ill)} eyes that a doctor found referable"
    return None
