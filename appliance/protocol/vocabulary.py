"""The words that every part shares, and what each reason tells the operator."""

from enum import StrEnum


class Outcome(StrEnum):
    ROUTINE = "routine"
    REFER = "refer"
    REVIEW = "review"
    RETAKE = "retake"
    REJECTED = "rejected"


class Eye(StrEnum):
    LEFT = "left"
    RIGHT = "right"
    UNKNOWN = "unknown"


class View(StrEnum):
    MACULA = "macula"
    DISC = "disc"
    UNKNOWN = "unknown"


class Priority(StrEnum):
    URGENT = "urgent"
    NORMAL = "normal"


class LesionKind(StrEnum):
    MICROANEURYSM = "microaneurysms"
    HAEMORRHAGE = "haemorrhages"
    HARD_EXUDATE = "hard_exudates"
    SOFT_EXUDATE = "soft_exudates"


class WhySent(StrEnum):
    DISPUTED = "disputed"
    AUDIT = "audit"
    REFERRAL = "referral"
    SHADOW = "shadow"
    FELLOW = "fellow"  # the other eye of a patient who goes to the doctor
    REQUESTED = "requested"


class OtherFinding(StrEnum):
    """A doctor's reason to refer, besides diabetic eye disease."""

    GLAUCOMA_SUSPECT = "glaucoma_suspect"
    CATARACT = "cataract"
    MACULAR_DEGENERATION = "macular_degeneration"
    VEIN_OCCLUSION = "vein_occlusion"
    DETACHMENT = "detachment"
    OTHER = "other"


class ReferralState(StrEnum):
    NOT_TOLD = "not_told"
    TOLD = "told"
    BOOKED = "booked"
    ATTENDED = "attended"
    DECLINED = "declined"
    LOST = "lost"


class Reason(StrEnum):
    NO_DR = "no_dr"
    MILD_DR = "mild_dr"

    REFERABLE_DR = "referable_dr"
    MACULAR_OEDEMA = "macular_oedema"
    ANY_DR = "any_dr"

    DISPUTED = "disputed"
    OTHER_DISEASE = "other_disease"
    UNFAMILIAR = "unfamiliar"
    NO_LANDMARKS = "no_landmarks"
    DETECTOR_FAILED = "detector_failed"

    BLURRED = "blurred"
    TOO_DARK = "too_dark"
    GLARE_OR_HAZE = "glare_or_haze"
    PARTLY_COVERED = "partly_covered"
    RETINA_TOO_SMALL = "retina_too_small"
    SHARED_PHOTOGRAPH = "shared_photograph"

    UNREADABLE = "unreadable"
    INCOMPLETE = "incomplete"
    DAMAGED = "damaged"
    UNSUPPORTED = "unsupported"
    TOO_LARGE = "too_large"
    CRASHED = "crashed"
    NOT_COLOUR = "not_colour"
    NOT_FUNDUS = "not_fundus"
    SEVERAL_PHOTOGRAPHS = "several_photographs"


_BY_OUTCOME = {
    Outcome.ROUTINE: {
        Reason.NO_DR: "No diabetic retinopathy was found.",
        Reason.MILD_DR: "Signs of mild retinopathy, which does not need a referral.",
    },
    Outcome.REFER: {
        Reason.REFERABLE_DR: "Signs of moderate or worse retinopathy. Refer to an eye doctor.",
        Reason.MACULAR_OEDEMA: "Retinopathy with exudates near the macula. Refer to an eye doctor.",
        Reason.ANY_DR: "Signs of mild retinopathy, which this clinic refers.",
    },
    Outcome.REVIEW: {
        Reason.DISPUTED: "The classifiers disagree about this photograph.",
        Reason.OTHER_DISEASE: "The retina may be diseased in another way than diabetic retinopathy.",
        Reason.UNFAMILIAR: "This photograph is unlike those that the model learned from.",
        Reason.NO_LANDMARKS: "The photograph is sharp, but the disc or the macula could not be found.",
        Reason.DETECTOR_FAILED: "A detector failed on this photograph.",
    },
    Outcome.RETAKE: {
        Reason.BLURRED: "Blurred. Refocus, ask the patient to hold still, and take it again.",
        Reason.TOO_DARK: "Too dark. Dim the room so that the pupil widens, or raise the flash, and take it again.",
        Reason.GLARE_OR_HAZE: "Glare or haze. Clean the lens, check the distance and the flash, and take it again.",
        Reason.PARTLY_COVERED: "Partly covered. Lift the eyelid, centre the pupil, and take it again.",
        Reason.RETINA_TOO_SMALL: "The retina is too small. Export the photograph at the camera's full size.",
        Reason.SHARED_PHOTOGRAPH: "The same photograph is filed under another patient. Take a new one.",
    },
    Outcome.REJECTED: {
        Reason.UNREADABLE: "The file could not be read.",
        Reason.INCOMPLETE: "The file is incomplete. Export it again.",
        Reason.DAMAGED: "The file is damaged or cut short. Export it again.",
        Reason.UNSUPPORTED: "The file is not a photograph in a supported format.",
        Reason.TOO_LARGE: "The file is over the size limit.",
        Reason.CRASHED: "Screening stopped on this file several times, so it was set aside.",
        Reason.NOT_COLOUR: "Not a colour photograph: red-free, infrared and OCT pictures cannot be screened.",
        Reason.NOT_FUNDUS: "Not a photograph of the retina.",
        Reason.SEVERAL_PHOTOGRAPHS: "The file holds several photographs. Export each one as a file of its own.",
    },
}
OUTCOME_OF = {reason: outcome for outcome, reasons in _BY_OUTCOME.items() for reason in reasons}
MESSAGE_OF = {reason: message for reasons in _BY_OUTCOME.values() for reason, message in reasons.items()}
LESION_COLOURS = dict(zip(LesionKind, [(0, 255, 120), (0, 200, 255), (255, 255, 0), (255, 140, 255)], strict=True))
FINDING_NAMES = {
    OtherFinding.GLAUCOMA_SUSPECT: "Suspected glaucoma",
    OtherFinding.CATARACT: "Cataract",
    OtherFinding.MACULAR_DEGENERATION: "Macular degeneration",
    OtherFinding.VEIN_OCCLUSION: "Vein occlusion",
    OtherFinding.DETACHMENT: "Retinal detachment",
    OtherFinding.OTHER: "Another eye condition",
}
GRADE_NAMES = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")
REFERABLE_GRADE = 2
NOT_A_DEVICE = "fundusbox is not a cleared medical device and has not been clinically validated."
