"""The test sets, through the appliance's own code. Read once for a bundle that is to ship."""

from export import evaluation
from export.public_data import graded_photos, hospital_photos
from export.studies import Study
from export.studies.outside import diseases_table, figures_table


def run(study: Study) -> str:
    photos = [photo for photo in graded_photos(study.data) if photo.role == "test"]
    scored = {
        name: evaluation.score(
            study.bundle, [photo.labelled() for photo in photos if photo.camera == camera], study.workers
        )
        for name, camera in (("IDRiD test", "idrid"), ("DeepDRiD val", "deepdrid"))
    }
    diseases = [photo for photo in hospital_photos(study.data) if photo.role == "test"]
    return figures_table("Test sets", scored) + diseases_table("JSIEC test", diseases, study)
