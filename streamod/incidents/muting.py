"""The user's rules for incidents that are counted but not sent."""

from fnmatch import fnmatchcase

from streamod.incidents.wording import distinct
from streamod.outcome import Outlier, Reason
from streamod.settings.detection import Detection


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
