"""Every setting, declared once. A field's name is its flag, its variable and its TOML key."""

from dataclasses import dataclass

from streamod.settings.detection import Detection
from streamod.settings.kafka import Kafka
from streamod.settings.output import Output
from streamod.settings.reading import Reading
from streamod.settings.service import Service


@dataclass(frozen=True, kw_only=True)
class Settings(Service, Kafka, Output, Detection, Reading):
    """All groups in one flat model. `make_settings` builds one from untrusted values."""
