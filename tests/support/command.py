"""The real `streamod` command, as a subprocess."""

import json
import os
import random
import select
import subprocess
import sys
import time
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "streamod"]
# Only a hang takes this long, even when kernels must be compiled first.
PATIENCE = 120


def environment(**variables):
    """This process's, without any settings for streamod, and with these variables."""
    inherited = {name: text for name, text in os.environ.items() if "STREAMOD_" not in name}
    return inherited | variables


def streamod(*arguments, input=b"", env=None, code=0):
    """Run to the end, and check the exit code. `stdout` is bytes and `stderr` is text."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=input,
        capture_output=True,
        env=environment(**env or {}),
        timeout=PATIENCE,
    )
    done.stderr = done.stderr.decode()
    assert done.returncode == code, f"exit {done.returncode}: {done.stderr}"
    return done


@contextmanager
def started(*arguments, env=None, **streams):
    """A running command with unbuffered pipes, killed when the block ends."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, *map(str, arguments)]
    variables = environment(**env or {})
    with subprocess.Popen(command, bufsize=0, env=variables, **pipes | streams) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(pipe, wanted):
    """All that a pipe gives until it has given `wanted`."""
    seen, deadline = b"", time.monotonic() + PATIENCE
    while wanted not in seen:
        assert select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0], seen[-2000:]
        data = os.read(pipe.fileno(), 65_536)
        assert data, f"it ended without {wanted}: {seen[-2000:]}"
        seen += data
    return seen


def json_lines(output):
    """Strict JSON Lines: NaN and Infinity are refused."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in output.splitlines()]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def healthy(count, seed=0):
    """Rows with `kb` near 40 and `ms` near 100."""
    noise = random.Random(seed)
    return [
        {"kb": round(noise.gauss(40, 3), 2), "ms": round(noise.gauss(100, 5), 2)}
        for _ in range(count)
    ]


SPIKE = {"kb": 40, "ms": 7777}
