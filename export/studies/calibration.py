"""What a hundred grades do for a camera: the appliance's own dust and tuning, with the labels as the doctor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from appliance.capture.names import Identity
from appliance.common.arrays import Floats, Ints
from appliance.protocol.vocabulary import OUTCOME_OF, Outcome
from appliance.screener import Screener
from appliance.screening import tuning
from appliance.screening.bundle import Bundle
from appliance.screening.calibration import Calibration
from appliance.screening.camera import Camera
from appliance.screening.cutoffs import Cutoffs, Standing
from appliance.screening.dust import Dust
from appliance.screening.triage import Triage, triage
from export.evaluation import screener_for
from export.papers.tables import table
from export.public_data import PublicPhoto, graded_photos, rahim_photos
from export.studies import Study

_SPLITS = 50
_RARE = 0.08
_STREAM = 1000
_HEADS = ["Referable called routine", "Healthy referred", "Healthy cleared", "Review"]


def _stream(bundle: str, photos: list[PublicPhoto], wiping: bool) -> list[Triage]:
    """In the order of the files, learning the dust as it goes."""
    screener, dust, results = Screener(bundle), Dust(), []
    screener.cameras = lambda name: Camera(dust=dust if wiping else None)
    for photo in photos:
        assessment = screener.assess(photo.path.read_bytes(), Identity())
        if assessment.shade and assessment.triage.reading:
            dust.learn(assessment.shade)
        results.append(assessment.triage)
    return results


@dataclass(frozen=True)
class _Site:
    name: str  # of the bundle
    results: list[Triage]
    grades: Ints
    patients: Ints
    prevalence: float | None = None

    @property
    def bundle(self) -> Bundle:
        return screener_for(self.name).bundle

    def weights(self, rows: Ints) -> Floats:
        ill = self.grades[rows] >= 2
        if self.prevalence is None:
            return np.full(len(rows), 1 / len(rows))
        return np.asarray(np.where(ill, self.prevalence / ill.sum(), (1 - self.prevalence) / (~ill).sum()))

    def measure(self, rows: Ints, calibration: Calibration | None = None) -> list[float]:
        results = [self.results[row] for row in rows]
        if calibration:
            results = [
                triage(self.bundle, own.findings, "moderate", calibration) if own.committee else own for own in results
            ]
        outcomes, grades = np.array([OUTCOME_OF[own.reason] for own in results]), self.grades[rows]
        return [
            float(np.mean(outcomes[grades >= 2] == Outcome.ROUTINE)),
            float(np.mean(outcomes[grades == 0] == Outcome.REFER)),
            float(np.mean(outcomes[grades == 0] == Outcome.ROUTINE)),
            float(self.weights(rows) @ (outcomes == Outcome.REVIEW)),
        ]

    def reading(self, row: int) -> tuning.Reading:
        reading = self.results[row].reading
        assert reading
        return reading

    def propose(self, pool: Ints, asked: Ints, rng: Generator) -> tuning.Proposal:
        stream = pool if self.prevalence is None else rng.choice(pool, _STREAM, p=self.weights(pool))
        grades = [tuning.Grade(self.reading(row), self.grades[row] >= 2) for row in asked]
        return tuning.propose(self.bundle.manifest, [self.reading(row) for row in stream], grades, tuning.Aims())

    def split(self, photographs: int, rng: Generator) -> tuple[Ints, Ints]:
        """So many gradable photographs to learn from, and the other patients' to measure on."""
        turn = rng.permutation(self.patients.max() + 1)[self.patients]
        pool = np.array([row for row in np.argsort(turn, kind="stable") if self.results[row].reading][:photographs])
        return pool, np.flatnonzero(~np.isin(self.patients, self.patients[pool]))


def _starting_sample(site: _Site, pool: Ints, count: int, rng: Generator) -> Ints:
    odds = site.weights(pool) * [tuning.starting_chance(site.reading(row)) for row in pool]
    return rng.choice(pool, count, replace=site.prevalence is not None, p=odds / odds.sum())


def _random(site: _Site, pool: Ints, count: int, rng: Generator) -> Ints:
    return rng.choice(pool, count, replace=False)


def _disputed(site: _Site, pool: Ints, count: int, rng: Generator) -> Ints:
    standing = Standing(*np.array([site.reading(row)[:3] for row in pool]).T)
    asked: Ints = pool[np.argsort(-Cutoffs.of(site.bundle.manifest.decision).doubt(standing))[:count]]
    return asked


def _trial(site: _Site, pool_size: int, count: int, ask: Callable[..., Ints], seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    pool, others = site.split(pool_size, rng)
    proposal = site.propose(pool, ask(site, pool, count, rng), rng)
    return [*site.measure(others, proposal.calibration), proposal.clears_fewer or not proposal.objection]


def _row(name: str, shares: Floats | list[float]) -> list[str]:
    return [name, *(f"{share:.1%}" for share in shares)]


def run(study: Study) -> str:
    def site(photos: list[PublicPhoto], wiping: bool, prevalence: float | None = None) -> _Site:
        patients = np.unique([photo.patient for photo in photos], return_inverse=True)[1]
        results = _stream(study.bundle, photos, wiping)
        return _Site(study.bundle, results, np.array([photo.grade for photo in photos]), patients, prevalence)

    def mean(own: _Site, pool_size: int, count: int, ask: Callable[..., Ints]) -> Floats:
        trials = [(own, pool_size, count, ask, seed) for seed in range(_SPLITS)]
        return np.asarray(np.mean(study.workers.map(_trial, trials, "Splits"), axis=0))

    def untuned(name: str, own: _Site) -> list[str]:
        return [*_row(name, own.measure(np.arange(len(own.grades)))), ""]

    rahim = site(rahim_photos(study.data), wiping=True)
    rare = _Site(study.bundle, rahim.results, rahim.grades, rahim.patients, _RARE)
    home = site(
        [photo for photo in graded_photos(study.data) if (photo.camera, photo.role) == ("deepdrid", "held-out")], True
    )
    rows = [
        untuned("rahim, as shipped", site(rahim_photos(study.data), wiping=False)),
        untuned("rahim, dust divided out", rahim),
        _row("rahim, and 100 grades", mean(rahim, 100, 100, _starting_sample)),
        untuned("rahim at 8% disease, dust divided out", rare),
        _row("rahim at 8% disease, and 100 grades", mean(rare, 100, 100, _starting_sample)),
        untuned("DeepDRiD held-out, dust divided out", home),
        _row("DeepDRiD held-out, and 100 grades", mean(home, 100, 100, _starting_sample)),
    ]
    text = table(f"Mean of {_SPLITS} splits by patient", ["", *_HEADS, "Evidence suffices"], rows)
    ways = {"The starting sample": _starting_sample, "At random": _random, "The committee's queries": _disputed}
    rows = [_row(name, mean(rahim, 150, 40, ask)[:-1]) for name, ask in ways.items()]
    return text + table("40 grades from 150 of rahim's photographs, chosen by", ["", *_HEADS], rows)
