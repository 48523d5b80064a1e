"""Codes on the wire. A later version may add to any of these lists, and its messages must still be read.

Only an `outcome` is closed: nothing can stand in for it, so a message with a new one waits for an upgrade.
"""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from appliance.protocol import vocabulary as words


def _unknown(stand_in: Any) -> WrapValidator:
    """What an unknown code is read as. Given an enum, it is kept as it came, to be shown and stored."""

    def read(code: Any, known: ValidatorFunctionWrapHandler) -> Any:
        try:
            return known(code)
        except ValidationError:
            if not (isinstance(code, str) and code.isidentifier() and code.isascii() and len(code) <= 64):
                raise
        if not isinstance(stand_in, type):
            return stand_in
        member: StrEnum = str.__new__(stand_in, code)
        member._name_ = member._value_ = code
        return member

    return WrapValidator(read)


Reason = Annotated[words.Reason, _unknown(words.Reason)]
WhySent = Annotated[words.WhySent, _unknown(words.WhySent)]
LesionKind = Annotated[words.LesionKind, _unknown(words.LesionKind)]
ReferralState = Annotated[words.ReferralState, _unknown(words.ReferralState)]
# These bear on a patient's result, so each falls on the safe side.
OtherFinding = Annotated[words.OtherFinding, _unknown(words.OtherFinding.OTHER)]
Priority = Annotated[words.Priority, _unknown(words.Priority.URGENT)]
Eye = Annotated[words.Eye, _unknown(words.Eye.UNKNOWN)]
View = Annotated[words.View, _unknown(words.View.UNKNOWN)]
EyeResult = Annotated[Literal["routine", "refer", "review", "retake", "disc_only", "missing"], _unknown("missing")]
Threshold = Annotated[Literal["moderate", "any"] | None, _unknown(None)]
