"""Which photographs go to a doctor."""

import hashlib

from appliance.config import Config
from appliance.protocol.messages import Sent
from appliance.protocol.vocabulary import Outcome, WhySent


def why_send(
    capture: str, outcome: Outcome, archive: bool, config: Config, starting_chance: float = 0
) -> tuple[WhySent, float] | None:
    """The reason, and the chance that such a case is sent, which tuning and retraining need to undo the bias."""
    hub = config.hub
    if outcome == Outcome.REJECTED or (archive and config.camera.archive != "review"):
        return None
    if hub and hub.send == "everything":
        return WhySent.SHADOW, 1
    if outcome == Outcome.REVIEW:
        return WhySent.DISPUTED, 1
    if hub is None or outcome == Outcome.RETAKE:
        return None
    if outcome == Outcome.REFER and hub.send == "referrals":
        return WhySent.REFERRAL, 1
    chance = max(hub.audit_share, starting_chance)
    # The id is a keyed hash: as good as a draw, and the same after a restart.
    return (WhySent.AUDIT, chance) if int(capture[:8], 16) < chance * 16**8 else None


def announce(jpeg: bytes, why: WhySent, chance: float, due_days: float) -> Sent:
    digest = hashlib.sha256(jpeg).hexdigest()
    return Sent(why=why, chance=chance, due_days=due_days, image_sha256=digest, image_bytes=len(jpeg))
