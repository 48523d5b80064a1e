"""What each of JSIEC's 39 classes says of retinopathy, of other disease and of quality.

A photograph has one class, so bleeding or exudate from another cause says nothing of DR either way.
"""

from typing import NamedTuple


class Meaning(NamedTuple):
    grades: tuple[int, int]  # the lowest and the highest ICDR level that it may be
    other: bool | None  # a doctor should see it for something besides DR; None if that is unclear
    poor: bool | None = False


_MEANINGS = {
    # Normal, tessellated, large cup.
    ("0.0", "0.1", "0.2"): Meaning((0, 0), False),
    ("0.3",): Meaning((1, 1), False),
    ("1.0",): Meaning((2, 2), False),
    ("1.1",): Meaning((3, 4), None),
    # Preretinal haemorrhage, fibrosis and laser scars: in a person with diabetes, the signs of proliferative DR.
    ("25", "26", "27"): Meaning((4, 4), True),
    # Vein occlusions, maculopathy, hypertension, swollen disc, tumour, massive exudates, cotton-wool spots.
    ("2.0", "2.1", "6", "11", "12", "19", "20", "22"): Meaning((0, 4), True),
    # Artery occlusion, detachments, membrane, hole, myopia, malformed discs, dystrophies, breaks, atrophy.
    ("3", "4", "5.0", "5.1", "7", "8", "9", "13", "14", "15.0", "15.1", "16", "24"): Meaning((0, 0), True),
    # Glaucoma and optic atrophy, which these networks cannot see; myelinated fibres, flecks, tortuous vessels.
    ("10.0", "10.1", "17", "21", "23"): Meaning((0, 0), None),
    # Vitreous particles, silicone oil.
    ("18", "28"): Meaning((0, 4), True, poor=None),
    ("29.0",): Meaning((0, 2), False, poor=True),
    ("29.1",): Meaning((3, 4), None, poor=True),
}
MEANING_OF = {name: meaning for names, meaning in _MEANINGS.items() for name in names}
# Vein and artery occlusion, detachment, VKH, maculopathy, hole, hypertension, swollen disc, tumour, bleeding.
SERIOUS = ("2.0", "2.1", "3", "4", "5.1", "6", "8", "11", "12", "19", "25")
