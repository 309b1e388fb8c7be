"""Copies of the real command in one consumer group."""

import json
import random
import signal
import subprocess

from support.broker import PATIENCE, eventually
from support.command import COMMAND, environment, json_lines

# So that a copy that was killed is soon missed.
QUICK = ["--kafka-option", "session_timeout_ms=2000", "--kafka-option", "heartbeat_interval_ms=200"]


def readings(count, seed=0):
    """Messages of two numbers, with a spike every few hundred after the first thousand."""
    noise = random.Random(seed)
    rows = [{"kb": noise.gauss(40, 3), "ms": noise.gauss(100, 5)} for _ in range(count)]
    at = 1000
    while (at := at + noise.randrange(400, 900)) < count:
        rows[at][noise.choice(["kb", "ms"])] = noise.choice([-1, 1]) * 10 ** noise.uniform(3, 6)
    return [json.dumps({name: round(x, 2) for name, x in row.items()}).encode() for row in rows]


class Copy:
    def __init__(self, arguments, stem, env):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            command = [*COMMAND, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=out, stderr=err, env=environment(**env))

    def said(self):
        return self._err.read_text()

    def printed(self):
        return json_lines(self._out.read_bytes())

    def wait_to_say(self, text, times=1):
        def has_said():
            ended = self.process.poll() is not None
            if self.said().count(text) >= times:
                return True
            assert not ended, self.said()
            return False

        eventually(has_said, repr(text))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.said()
        assert "Traceback" not in self.said(), self.said()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    def __init__(self, broker, folder, topics, options, address=None, env=None, start="earliest"):
        self.broker, self.copies = broker, []
        self.group, self.alerts_topic = broker.name("group"), broker.topic("alerts")
        self._folder, self._env = folder, env or {}
        self.arguments = [
            *("run", "--kafka", address or broker.address, "--topic", topics),
            *("--group", self.group, "--alerts-topic", self.alerts_topic),
            *("--start", start, "--checkpoint", 0.3, *QUICK, *options),
        ]

    def start(self, *options):
        stem = self._folder / f"{self.group}-{len(self.copies)}"
        self.copies.append(Copy([*self.arguments, *options], stem, self._env))
        return self.copies[-1]

    def wait_to_commit(self, messages):
        def committed():
            assert any(copy.process.poll() is None for copy in self.copies), self.copies[-1].said()
            return (self.broker.committed(self.group) or 0) >= messages

        eventually(committed, f"{messages} messages to be committed")

    def run_through(self, messages, *options):
        """One copy reads until this many messages are committed, and is stopped."""
        copy = self.start(*options)
        self.wait_to_commit(messages)
        copy.stop()
        return copy

    def sent(self):
        """The alerts topic, less any silence, which depends on how long the test took."""
        records = self.broker.read(self.alerts_topic)
        alerts = [json.loads(record.value) for record in records]
        assert [record.key.decode() for record in records] == [alert["id"] for alert in alerts]
        return [alert for alert in alerts if alert["reasons"][0]["kind"] != "silence"]

    def alerts(self):
        """The distinct alerts, whole. A repeat that differed in any field would show."""
        return sorted({json.dumps(alert, sort_keys=True) for alert in self.sent()})

    def kill_all(self):
        for copy in self.copies:
            copy.kill()
