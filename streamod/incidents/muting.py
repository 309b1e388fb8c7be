"""The user's rules for incidents that are counted but not sent."""

from fnmatch import fnmatchcase

from streamod.outcome import Outlier
from streamod.settings.detection import Detection


def is_muted(outlier: Outlier, settings: Detection) -> bool:
    def muted(target: str, text: str | None) -> bool:
        return text is not None and any(
            fnmatchcase(text, f"*{pattern}*" if target == "message" else pattern)
            for its_target, pattern in settings.mute_rules
            if its_target == target
        )

    return bool(settings.mute) and (
        muted("key", outlier.key)
        or muted("message", outlier.record)
        # A muted field must not hide another field that is wrong in the same record.
        or all(
            muted("field", reason.field) or muted("field", reason.field.partition("=")[0])
            for reason in outlier.reasons
        )
    )
