"""Verdicts beside their labels, for each photograph and for each patient."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from appliance.common.arrays import Bools
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome, Priority
from export.metrics import Estimate, auc, estimate, estimate_share
from export.sheets import Labelled

_SEVERE = 3


class Patients(NamedTuple):
    """The worse eye decides. A patient with an eye that has no gradable photograph counts as referred."""

    referable: Bools
    threatened: Bools
    called: Bools  # by the forced decision
    routine: Bools
    ungradable: Bools


class Scored:
    """A `rejected` photograph has no score, and counts as 0.5. Cases are weighted by their chance of being graded."""

    def __init__(self, cases: list[Labelled], verdicts: list[Verdict]) -> None:
        self.cases, self.verdicts = cases, verdicts
        self.patients = np.array([case.patient for case in cases])
        self.weights = np.array([1 / case.chance for case in cases])
        self.grades = np.array([case.grade for case in cases])
        self.truth = np.array([case.referable for case in cases])
        self.threatened = np.array([case.grade >= _SEVERE or bool(case.oedema) for case in cases])
        self.outcomes = np.array([verdict.outcome for verdict in verdicts])
        self.urgent = np.array([verdict.priority == Priority.URGENT for verdict in verdicts])
        self.referable = np.array([verdict.scores.referable if verdict.scores else 0.5 for verdict in verdicts])
        self.any_dr = np.array([verdict.scores.any_dr if verdict.scores else 0.5 for verdict in verdicts])
        self.called = np.array([not verdict.committee or verdict.committee.ensemble for verdict in verdicts])

    def figures(self) -> dict[str, Estimate]:
        everyone, healthy = np.ones_like(self.truth), self.grades == 0
        routine, refer = self.outcomes == Outcome.ROUTINE, self.outcomes == Outcome.REFER
        shares = {
            "Sensitivity, forced decision": (self.called, self.truth),
            "Specificity, forced decision": (~self.called, ~self.truth),
            "Referable called routine": (routine, self.truth),
            "Sight-threatening called routine": (routine, self.threatened),
            "Healthy called routine": (routine, healthy),
            "Healthy called refer": (refer, healthy),
            "Not referable called refer": (refer, ~self.truth),
            "Urgent among severe or worse": (self.urgent, self.grades >= _SEVERE),
            "Urgent among healthy": (self.urgent, healthy),
            **{
                f"Share {outcome}": (self.outcomes == outcome, everyone)
                for outcome in (Outcome.REVIEW, Outcome.RETAKE, Outcome.REJECTED)
            },
        }
        return {
            "Referable AUC": estimate(auc(self.truth, self.referable), self.patients, self.weights),
            "Any-DR AUC": estimate(auc(self.grades > 0, self.any_dr), self.patients, self.weights),
            **{name: estimate_share(hit, among, self.patients, self.weights) for name, (hit, among) in shares.items()},
        }

    def by_patient(self) -> Patients:
        gradable = ~np.isin(self.outcomes, [Outcome.RETAKE, Outcome.REJECTED])
        photographs = pd.DataFrame(
            {
                "patient": self.patients,
                "eye": [verdict.eye for verdict in self.verdicts],
                "referable": self.truth,
                "threatened": self.threatened,
                "positive": self.called & gradable,
                "held": gradable & (self.outcomes != Outcome.ROUTINE),
                "gradable": gradable,
            }
        )
        eyes = photographs.groupby(["patient", "eye"]).any()
        people = eyes.assign(ungradable=~eyes["gradable"]).groupby("patient").any()
        return Patients(
            referable=people["referable"].to_numpy(),
            threatened=people["threatened"].to_numpy(),
            called=(people["positive"] | people["ungradable"]).to_numpy(),
            routine=~(people["held"] | people["ungradable"]).to_numpy(),
            ungradable=people["ungradable"].to_numpy(),
        )

    def patient_figures(self) -> dict[str, Estimate]:
        people = self.by_patient()
        shares = {
            "Sensitivity": (people.called, people.referable),
            "Specificity": (~people.called, ~people.referable),
            "Sensitivity for sight-threatening disease": (people.called, people.threatened),
            "Referable called routine": (people.routine, people.referable),
            "Sight-threatening called routine": (people.routine, people.threatened),
            "Share ungradable": (people.ungradable, np.ones_like(people.called)),
        }
        weights = pd.Series(self.weights).groupby(self.patients).min().to_numpy()
        return {name: estimate_share(*own, np.arange(len(weights)), weights) for name, own in shares.items()}
