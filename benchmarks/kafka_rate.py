"""Messages a second from a real broker: the bare client, one copy and two copies, and state size.

    python benchmarks/kafka_rate.py [--messages N]

There is a topic without keys and one with 10,000. Needs Java and Maven. The broker runs on this
machine and takes some of its CPU. Each rate is taken over the last nine tenths of the messages,
which leaves out starting and joining the group.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, TopicPartition

from streamod.settings import make_settings
from streamod_adapters.kafka.clients import Clients
from streamod_adapters.kafka.store import TopicStore
from streamod_adapters.kafka.topics import Topics

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.broker import HOST, Broker, eventually, free_ports

PARTITIONS = 2
STATE_TOPIC = "streamod-state"


def messages(count, partition, fields, keys=0):
    """With `keys`, each has one record a minute and stays in its partition."""
    rows = np.random.default_rng(partition).normal(100, 10, (count, fields)).round(2).tolist()
    names = [f"f{number}" for number in range(fields)]
    for at, row in enumerate(rows):
        record = dict(zip(names, row, strict=True))
        if keys:
            minute, host = divmod(at, keys // PARTITIONS)
            record |= {"time": 1_800_000_000 + 60 * minute, "host": f"host-{partition}-{host}"}
        yield json.dumps(record).encode()


def rates(progress, total):
    """Messages a second, by the clock and by CPU time.

    `progress` yields how many messages have been read so far, and in how much CPU time.
    """
    start = None
    for done, cpu in progress:
        now = np.array([done, time.perf_counter(), cpu])
        if start is None and done >= total / 10:
            start = now
        if done >= total:
            break
    count, *seconds = now - start
    if not count:
        raise SystemExit("the run was too short to measure; raise --messages")
    return count / np.array(seconds)


def bare_client(broker, topic):
    # As fast as its settings make it, and doing nothing with the messages.
    tuned = {"max_poll_records": 4096, "metrics_enabled": False}
    with KafkaConsumer(bootstrap_servers=broker.address, **tuned) as consumer:
        consumer.assign([TopicPartition(topic, number) for number in range(PARTITIONS)])
        consumer.seek_to_beginning()
        done = 0
        while True:
            done += sum(map(len, consumer.poll(100).values()))
            yield done, time.process_time()


def copies(broker, topic, group, count, flags):
    ports = free_ports(count)
    command = [sys.executable, "-m", "streamod", "run", "--kafka", broker.address]
    command += ["--topic", topic, "--group", group, "--start", "earliest", *flags]
    # Gauges for each series would make the benchmark's own scrapes a large part of the work.
    command += ["--metrics-series", "0"]
    with ExitStack() as stack:
        # A member that never answers holds the group back, so that the copies start together.
        doorstop = KafkaConsumer(
            topic, bootstrap_servers=broker.address, group_id=group, enable_auto_commit=False
        )
        stack.callback(doorstop.close)
        eventually(lambda: doorstop.poll(1000) or doorstop.assignment(), "the group")
        processes = []
        for port in ports:
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            process = subprocess.Popen([*command, "--metrics", f"{HOST}:{port}"], **quiet)
            processes.append(stack.enter_context(process))
            stack.callback(process.terminate)

        def joined():
            return len(broker.admin.describe_groups([group])[group]["members"]) > count

        eventually(joined, "the copies to join")
        doorstop.close()
        while all(process.poll() is None for process in processes):
            time.sleep(0.1)
            yield np.sum([progress_of(port) for port in ports], axis=0)
        raise SystemExit("a copy of streamod ended early")


def progress_of(port):
    with suppress(OSError), urllib.request.urlopen(f"http://{HOST}:{port}/metrics") as page:
        text, names = page.read().decode(), ("streamod_records", "process_cpu_seconds")
        return [float(re.search(rf"(?m)^{name}_total (\S+)", text)[1]) for name in names]
    return [0, 0]


def state_bytes(broker, topic, group):
    clients = Clients(make_settings(kafka=broker.address, topic=topic))
    with closing(Topics(clients)) as topics:
        layout = topics.for_state(STATE_TOPIC)
    with closing(TopicStore(clients, group, layout)) as store:
        return sum(map(len, store.load((topic, 0))))


def measure(broker, each, fields, keys=0):
    topic, total = broker.topic(partitions=PARTITIONS), each * PARTITIONS
    for partition in range(PARTITIONS):
        broker.write(topic, messages(each, partition, fields, keys), partition, batch_size=2**17)
    print(f"{total:,} JSON messages of {fields} numbers, {keys:,} keys, {PARTITIONS} partitions")
    # A run is too short for the usual interval between checkpoints.
    flags = ["--key", "host", "--checkpoint", "2"] if keys else []
    runs = {
        "kafka-python alone": bare_client(broker, topic),
        "one copy": copies(broker, topic, f"{topic}-one", 1, flags),
        "two copies": copies(broker, topic, f"{topic}-two", 2, flags),
    }
    bare = None
    for name, progress in runs.items():
        with closing(progress):
            measured = rates(progress, total)
        bare = measured if bare is None else bare
        clock, cpu = map("{:>10,.0f} ({:.2f}x)".format, measured, measured / bare)
        print(f"{name:<20}{clock} a second{cpu} a second of CPU", flush=True)
    print(f"{'state':<20}{state_bytes(broker, topic, f'{topic}-one'):>10,} bytes a partition")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=1_000_000)
    each = parser.parse_args().messages // PARTITIONS
    with tempfile.TemporaryDirectory() as folder, Broker(folder, heap="1g") as broker:
        measure(broker, each, fields=10)
        measure(broker, each, fields=3, keys=10_000)


if __name__ == "__main__":
    main()
