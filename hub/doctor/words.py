"""A grade in words. Each function takes a `Review` or a row of `grades`."""

from typing import Any

from appliance.protocol.vocabulary import FINDING_NAMES, GRADE_NAMES


def grade_in_words(review: Any) -> str:
    grade = "Ungradable" if review.grade is None else GRADE_NAMES[review.grade]
    return f"{grade}, macular oedema" if review.oedema else grade


def besides_the_grade(review: Any) -> list[str]:
    months = review.recall_months
    return [
        *(FINDING_NAMES[finding].lower() for finding in review.findings),
        *{True: ["urgent"], False: ["not urgent"], None: []}[review.urgent],
        *["new photographs wanted"] * review.retake,
        *([f"screen again in {months} month{'s' * (months > 1)}"] if months else []),
    ]


def in_words(review: Any) -> str:
    return ", ".join([grade_in_words(review), *besides_the_grade(review)])
