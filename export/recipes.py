"""What the two shipped bundles are made of."""

from appliance.detectors.paper import exudates, microaneurysms
from appliance.protocol.manifest import Recipe
from appliance.protocol.vocabulary import LesionKind
from export.members import ANTAL_HAJDU

_APPEARANCE = ["brightness", "green_to_red", "blue_to_red", "log_contrast"]

PAPER_DETECTORS = [
    "appearance",
    "vessels",
    "quality",
    "prescreening",
    "am_fm",
    "optic_disc",
    "macula",
    "microaneurysms",
    "exudates",
]
# In the order of Zhang and An's Table 2, which the Debrecen file follows.
PAPER_FEATURES = [
    "quality",
    "prescreening",
    *(f"microaneurysms_at_{level}" for level in microaneurysms.LEVELS),
    *(f"exudates_at_{level}" for level in exudates.LEVELS),
    "macula_disc_distance",
    "disc_diameter",
    "am_fm",
]
PAPER = Recipe(
    candidates={name: (name, PAPER_FEATURES) for name in (*ANTAL_HAJDU, "bagged_kelm")},
    grading_features=PAPER_FEATURES,
    novelty_features=_APPEARANCE,
)

DEFAULT_DETECTORS = ["appearance", "survey", "lesions", "close_look", "grader", "oedema"]
LESION_FEATURES = [f"{kind}_{measure}" for kind in LesionKind for measure in ("best_1", "best_4", "best_12")]
CLOSE_FEATURES = ["close_any_best_4", "close_referable_best_4"]
GRADER_FEATURES = [f"grader_at_least_{level}" for level in (1, 2, 3, 4)]
OTHER_DISEASE_WEIGHTS = {"grader_other": 0.75, "survey_other": 0.25}
_ALL = LESION_FEATURES + CLOSE_FEATURES + GRADER_FEATURES
DEFAULT = Recipe(
    candidates={
        **{name: (name, _ALL) for name in (*ANTAL_HAJDU, "bagged_kelm", "logistic")},
        # Each sees one network only. When a new camera fools one network, they part ways.
        "lesions_only": ("logistic", LESION_FEATURES),
        "close_look_only": ("logistic", CLOSE_FEATURES),
        "grader_only": ("logistic", GRADER_FEATURES),
    },
    grading_features=_ALL,
    # The first signs of DR are red; bright spots with none beside them are mostly drusen.
    any_dr_features=["microaneurysms_best_4", "haemorrhages_best_4", "close_any_best_4", "grader_at_least_1"],
    novelty_features=_APPEARANCE + _ALL,
)
