"""Which photographs go to a doctor."""

from appliance.config import Config
from appliance.protocol.messages import Verdict
from appliance.protocol.vocabulary import Outcome, WhySent


def why_send(verdict: Verdict, config: Config) -> tuple[WhySent, float] | None:
    """The reason, and the chance that such a case is sent, which retraining needs to undo the bias."""
    hub, outcome = config.hub, verdict.outcome
    if outcome == Outcome.REJECTED or (verdict.archive and config.camera.archive != "review"):
        return None
    if hub and hub.send == "everything":
        return WhySent.SHADOW, 1
    if outcome == Outcome.REVIEW:
        return WhySent.DISPUTED, 1
    if hub is None or outcome == Outcome.RETAKE:
        return None
    # The id is a keyed hash: as good as a draw, and the same after a restart.
    drawn = int(verdict.id[:8], 16) < hub.audit_share * 16**8
    if outcome == Outcome.REFER and hub.send == "referrals":
        return WhySent.REFERRAL, 1
    return (WhySent.AUDIT, hub.audit_share) if drawn else None
