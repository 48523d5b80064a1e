"""Whether a bundle passes on a site's patients, fails, or needs more grades to tell."""

import math
from typing import Literal, NamedTuple

import numpy as np

from export.metrics import exact_interval
from export.scored import Scored

_MOST_PATIENTS = 100_000
_UNSEEN_SHARE = 0.1  # assumed of a kind of patient that the folder has none of


class Endpoints(NamedTuple):
    """For each patient. The defaults are those of the IDx-DR trial."""

    sensitivity: float = 0.85
    specificity: float = 0.825


class Conclusion(NamedTuple):
    word: Literal["pass", "fail", "more"]
    text: str


def conclude(scored: Scored, endpoints: Endpoints) -> Conclusion:
    """It passes when both intervals lie wholly above their endpoints, and fails when one lies wholly below."""
    figures, people = scored.patient_figures(), scored.by_patient()
    aims = {
        "sensitivity": (figures["Sensitivity"], endpoints.sensitivity, people.referable),
        "specificity": (figures["Specificity"], endpoints.specificity, ~people.referable),
    }
    told = {name: f"{name} is {figure:.1%}, against {aim:.1%}" for name, (figure, aim, _) in aims.items()}
    if short := [told[name] for name, (figure, aim, _) in aims.items() if figure.high < aim]:
        return Conclusion("fail", f"Fail: for each patient, {' and '.join(short)}.")
    open_aims = {name: own for name, own in aims.items() if not own[0].low >= own[1]}
    if not open_aims:
        return Conclusion("pass", f"Pass: for each patient, {' and '.join(told.values())}.")
    needed = max(
        _cases_to_tell(1 if np.isnan(figure.value) else figure.value, aim) / (among.mean() or _UNSEEN_SHARE)
        for figure, aim, among in open_aims.values()
    )
    why = " and ".join(told[name] for name in open_aims)
    if needed > _MOST_PATIENTS:
        return Conclusion("fail", f"Fail: for each patient, {why}, too near for any number of grades to show a pass.")
    more = max(10, 10 * math.ceil((needed - len(people.called)) / 10))
    return Conclusion("more", f"Grade about {more} more patients: for each patient, {why}.")


def _cases_to_tell(share: float, aim: float) -> float:
    """How many cases put the aim outside the interval, if the share stays as it is."""
    for count in np.geomspace(5, _MOST_PATIENTS, 200):
        low, high = exact_interval(share, count)
        if low >= aim or high < aim:
            return float(count)
    return math.inf
