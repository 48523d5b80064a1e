"""The test sets, through the appliance's own code. Read once for a bundle that is to ship."""

from collections import Counter

import numpy as np

from appliance.capture.names import Identity
from export import evaluation
from export.papers.tables import table
from export.public_data import graded_photos, label_rows
from export.studies import Study


def _tally(words: list[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def run(study: Study) -> str:
    photos = [photo for photo in graded_photos(study.data) if photo.role == "test"]
    scored = [
        evaluation.score(study.bundle, [photo.labelled() for photo in photos if photo.camera == camera], study.workers)
        for camera in ("idrid", "deepdrid")
    ]
    figures = [one.figures() for one in scored]
    rows = [[name, *(format(own[name], ".3f" if "AUC" in name else ".1%") for own in figures)] for name in figures[0]]
    text = table(
        "Test sets", ["", f"IDRiD test ({len(scored[0].cases)})", f"DeepDRiD val ({len(scored[1].cases)})"], rows
    )

    rows = []
    for name, column in (("hrf", "finding"), ("grape", "camera")):
        labels = label_rows(study.data / name)
        verdicts = evaluation.screen_all(
            study.bundle, [study.data / name / "images" / row["image"] for row in labels], study.workers
        )
        for kind in sorted({row[column] for row in labels}):
            own = [verdict for row, verdict in zip(labels, verdicts, strict=True) if row[column] == kind]
            rows.append(
                [
                    f"{name.upper()}, {kind}",
                    _tally([verdict.outcome for verdict in own]),
                    f"{sum(bool(verdict.grade) for verdict in own)} of {len(own)}",
                ]
            )
    text += table("Other cameras", ["Set", "Outcomes", "Grade 1 or more"], rows)

    # GRAPE's file names state the eye, so a right answer is one that the anatomy gives with no name to go by.
    screener = evaluation.screener_for(study.bundle)
    seen = [
        screener.screen_bytes((study.data / "grape/images" / row["image"]).read_bytes(), Identity()).verdict
        for row in labels
    ]
    right = np.sum([verdict.eye[0].upper() == row["eye"] for verdict, row in zip(seen, labels, strict=True)])
    return f"{text}On GRAPE, the anatomy alone gives the right eye for {right} of {len(seen)}."
