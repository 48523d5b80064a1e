"""The error that a command reports as one line, with no traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(Exception):
    """Bad input or set-up. The message names the cause."""


def first_problem(error: ValidationError) -> str:
    """`key: what is wrong`, without the value, which may be a secret or a patient's name."""
    # A misspelled key also leaves the right one missing; the misspelling is the cause.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"]))
    text = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
    return f"{key}: {text}" if key else text
