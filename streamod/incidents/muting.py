"""The user's rules for incidents that are counted but not sent."""

from fnmatch import fnmatchcase

from streamod.incidents.wording import distinct
from streamod.outcome import Outlier, Reason
from streamod.settings.detection import Detection

# What is left of a rate without a flood may be this many times the usual.
_LEFT_OVER = 2.0


def is_muted(outlier: Outlier, settings: Detection) -> bool:
    def muted(target: str, text: str | None) -> bool:
        return text is not None and any(
            fnmatchcase(text, f"*{pattern}*" if target == "message" else pattern)
            for its_target, pattern in settings.mute_rules
            if its_target == target
        )

    def covered(reason: Reason) -> bool:
        name = reason.field
        if muted("field", name) or muted("field", name.partition("=")[0]):
            return True
        if reason.kind not in ("share", "rate", "silence"):
            return muted("message", outlier.record)
        # These are reported on whichever record comes at the time, so its text says nothing.
        return name.startswith('message "') and muted("message", name.removeprefix("message "))

    return bool(settings.mute) and (
        muted("key", outlier.key)
        # A muted field must not hide another field that is wrong in the same record.
        or all(map(covered, distinct(outlier.reasons)))
    )


def is_due_to(outlier: Outlier, muted: list[Outlier]) -> bool:
    """Is it only a rise in the stream's rate, which one of these floods accounts for?"""
    match outlier.reasons:
        case [Reason(kind="rate", value=float(rate), expected=float(usual))] if rate > usual:
            return any(
                rate * (1 - reason.value) <= _LEFT_OVER * usual
                for flood in muted
                for reason in flood.reasons
                if reason.kind == "share" and isinstance(reason.value, float)
            )
    return False
