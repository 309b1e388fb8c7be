"""Kafka as a source, as sinks and as a store of snapshots. See docs/kafka.md."""

from contextlib import ExitStack, closing

from streamod.daemon.ports import Sink, Source, Store
from streamod.settings import Settings
from streamod_adapters.kafka.clients import Clients
from streamod_adapters.kafka.sinks import AlertSink, DeadLetterSink
from streamod_adapters.kafka.source import KafkaSource
from streamod_adapters.kafka.store import TopicStore
from streamod_adapters.kafka.topics import Topics


def connect(settings: Settings) -> tuple[Source, list[Sink], Store | None]:
    """Check the brokers, the login and the topics, and make a Daemon's parts.

    There is no store if `settings.state` names a folder. The group is joined at the first poll.
    """
    clients = Clients(settings)
    with closing(Topics(clients)) as topics:
        partitions = topics.to_read(settings.topic)
        for topic in filter(None, (settings.alerts_topic, settings.dead_letter_topic)):
            topics.to_write(topic)
        layout = None if settings.state else topics.for_state(settings.state_topic)
    with ExitStack() as unless_all_connect:
        sinks: list[Sink] = []
        for kind, name in (
            (AlertSink, settings.alerts_topic),
            (DeadLetterSink, settings.dead_letter_topic),
        ):
            if name:
                sinks.append(kind(clients, name))
                unless_all_connect.callback(sinks[-1].close)
        store = None
        if layout:
            store = TopicStore(clients, settings.group, layout)
            unless_all_connect.callback(store.close)
        source = KafkaSource(clients, settings, partitions)
        unless_all_connect.pop_all()
    return source, sinks, store
