"""Incidents to a webhook, in order: as JSON for a program, or as text for a chat."""

import html
import logging
from abc import abstractmethod
from collections import deque
from collections.abc import Collection, Container, Iterator
from itertools import islice

import msgspec

from streamod.outcome import Incident
from streamod.settings.service import Service
from streamod.state.position import Partition
from streamod.words import counted, shortened
from streamod_adapters.http.client import Client
from streamod_adapters.posting.links import dashboard_link
from streamod_adapters.posting.sink import PostingSink
from streamod_adapters.posting.text import clip, inert, one_line

log = logging.getLogger("streamod")

# Slack splits a longer message, which would leave part of the log text outside its code block.
# Its limit of 4,000 has been given in both characters and bytes.
SLACK_BYTES = 3800


class _OrderedSink(PostingSink):
    def __init__(self, name: str, url: str, headers: dict[str, str], settings: Service) -> None:
        self._queue: deque[tuple[Incident, Partition]] = deque()
        super().__init__(
            name, [Client(url, headers=headers, timeout=settings.sink_timeout)], settings
        )

    @property
    def queued(self) -> int:
        return len(self._queue)

    @abstractmethod
    def _message(self, incidents: list[Incident]) -> object: ...

    def _enqueue(self, incident: Incident, partition: Partition) -> None:
        self._queue.append((incident, partition))

    def _discard(self, partitions: Collection[Partition]) -> None:
        self._queue = deque(entry for entry in self._queue if entry[1] not in partitions)

    def _queued_but(self, ids: Container[str]) -> Iterator[Incident]:
        return (incident for incident, _ in self._queue if incident.id not in ids)

    def _deliver(self, endpoint: int, incidents: list[Incident]) -> None:
        self._post(endpoint, "", msgspec.json.encode(self._message(incidents)))
        self._note_delivered(incidents)

    def _note_delivered(self, incidents: list[Incident]) -> None:
        with self._changed:
            self.delivered += sum(map(self._remove, incidents))

    def _give_up(self, endpoint: int, incident: Incident) -> bool:
        return self._remove(incident)

    def _remove(self, incident: Incident) -> bool:
        for place, (queued, _) in enumerate(self._queue):
            if queued is incident:
                del self._queue[place]
                return True
        return False


class WebhookSink(_OrderedSink):
    """One request for each opening or closing: its line of stdout, with `labels` added."""

    def __init__(self, url: str, settings: Service) -> None:
        super().__init__("webhook", url, settings.webhook_headers, settings)

    def _due(self, endpoint: int, but: Container[str]) -> list[Incident]:
        return list(islice(self._queued_but(but), 1))

    def _take_as_repeat(self, incidents: list[Incident]) -> bool:
        (incident,) = incidents
        log.warning(
            "webhook answered 409 Conflict, so it is taken to have incident %s (%s) already: %s",
            *(incident.id, incident.status, one_line(incident.summary, 500)),
        )
        self._note_delivered(incidents)
        return True

    def _message(self, incidents: list[Incident]) -> object:
        link = dashboard_link(self._settings.grafana, incidents[0])
        added = {"labels": self._settings.labels, **({"dashboard": link} if link else {})}
        return msgspec.to_builtins(incidents[0]) | added


class SlackSink(_OrderedSink):
    """Slack takes about one message a second, so incidents that wait share a message."""

    def __init__(self, url: str, settings: Service) -> None:
        super().__init__("slack", url, {}, settings)

    def _due(self, endpoint: int, but: Container[str]) -> list[Incident]:
        batch, room = [], SLACK_BYTES
        for incident in self._queued_but(but):
            room -= len(self._paragraph(incident).encode()) + 1
            if room < 0:
                break
            batch.append(incident)
        return batch

    def _message(self, incidents: list[Incident]) -> object:
        return {
            "text": "\n".join(map(self._paragraph, incidents)),
            "parse": "none",
            "link_names": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }

    def _paragraph(self, incident: Incident) -> str:
        """Our own words, then all that came from outside in a code block."""
        facts = {"incident": incident.id, "severity": incident.severity, "key": incident.key}
        facts |= self._settings.labels
        facts["keys"] = ",".join(incident.keys[:10]) * (incident.key_count > 1)
        lines = [
            one_line(incident.summary, 800),
            one_line(" ".join(f"{name}={text}" for name, text in facts.items() if text), 300),
        ]
        outliers = counted(incident.count, "outlier")
        if incident.status == "firing":
            heading = f":red_circle: *Firing*, score {incident.score:.3g}"
            lines += ["", inert(shortened(incident.record, 1100), 1200)]
        elif incident.outcome == "persisting":
            heading = f":large_orange_circle: *Taken as normal* after {outliers}"
        else:
            heading = f":white_check_mark: *Resolved* after {outliers}"
        link = html.escape(dashboard_link(self._settings.grafana, incident) or "", quote=False)
        link = f" <{link}|Dashboard>" if 0 < len(link) < SLACK_BYTES // 2 else ""
        block = html.escape("\n".join(lines).rstrip(), quote=False)
        block = clip(
            block, len(block.encode()[: SLACK_BYTES - 200 - len(link)].decode(errors="ignore"))
        )
        return f"{heading}{link}\n```\n{block}\n```"
