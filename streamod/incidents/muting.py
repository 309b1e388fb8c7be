"""The user's rules for incidents that are counted but not sent."""

from streamod.incidents.wording import distinct
from streamod.outcome import Outlier, Reason
from streamod.settings.detection import Detection

# What is left of a rate without a flood may be this many times the usual. A share and a rate are
# taken over different records, so the share may be off by this much.
_LEFT_OVER, _SLACK = 2.5, 0.1


def is_muted(outlier: Outlier, settings: Detection) -> bool:
    muted = settings.mutes

    def covered(reason: Reason) -> bool:
        name = reason.field
        if muted("field", name) or muted("field", name.partition("=")[0]):
            return True
        if reason.kind not in ("share", "rate", "silence"):
            return muted("message", outlier.record)
        # These are reported on whichever record comes at the time, so its text says nothing.
        return name.startswith('message "') and muted("message", name.removeprefix("message "))

    if not settings.mute or muted("key", outlier.key):
        return bool(settings.mute)
    # A muted field must not hide another field that is wrong in the same record.
    left = [reason for reason in distinct(outlier.reasons) if not covered(reason)]
    return all(_is_due_to(reason, list(filter(covered, outlier.reasons))) for reason in left)


def is_due_to(outlier: Outlier, muted: list[Outlier]) -> bool:
    """Is it only a rise in the stream's rate, which one of these floods accounts for?"""
    floods = [reason for flood in muted for reason in flood.reasons]
    return all(_is_due_to(reason, floods) for reason in outlier.reasons)


def _is_due_to(reason: Reason, floods: list[Reason]) -> bool:
    match reason:
        case Reason(kind="rate", value=float(rate), expected=float(usual)) if rate > usual:
            shares = (flood.value for flood in floods if flood.kind == "share")
            return any(
                rate * (1 - share - _SLACK) <= _LEFT_OVER * usual
                for share in shares
                if isinstance(share, float)
            )
    return False
