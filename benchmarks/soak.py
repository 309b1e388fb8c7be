"""Do memory and rate stay flat on a long stream whose keys, fields and messages keep changing?

python benchmarks/soak.py [RECORDS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from inputs import NOUNS, START, VERBS
from process import COMMAND

# A block is 100 seconds of records. Each # becomes a random digit, and each <mark> a word.
BLOCK = 10_000
COHORTS, KEYS_IN_COHORT = 4, 10
# In blocks. The cohorts of keys are replaced in turn.
KEY_LIFE, FIELD_LIFE, MESSAGE_LIFE = 40, 5, 3
# Small enough for keys to be evicted within the first tenth.
MEGABYTES = 128


def line(row, rng):
    odds, cohort = rng.random(), rng.integers(COHORTS)
    if odds < 0.001:
        return ['{"ts":<clock>00,"host":"cut-sh', "\0\0\xff#", '{"a":#,,}'][row % 3]
    host = "once-########" if odds < 0.002 else f"<key{cohort}>-{rng.integers(KEYS_IN_COHORT)}"
    subject = "<message>" if rng.random() < 0.1 else rng.choice(NOUNS)
    extra = ',"n_<field>":1#.#,"c_<field>":"v#"' if rng.random() < 0.2 else ""
    return (
        f'{{"ts":<clock>{row / 100:05.2f},"host":"{host}","zone":"eu-#",'
        f'"ms":{rng.lognormal(3, 0.5) * (100 if odds > 0.9999 else 1):.0f}.##,'
        f'"cpu":{rng.normal(50, 5):.0f}.##,"bytes":1####,"queue":#{extra},'
        f'"message":"{subject} 1#### {rng.choice(VERBS[:3])} in 1# ms"}}'
    )


def word(number):
    return bytes(97 + (number * 7919 + 12345) // 26**place % 26 for place in range(6))


def blocks():
    rng = np.random.default_rng(0)
    form = "".join(f"{line(row, rng)}\n" for row in range(BLOCK)).encode()
    text = np.frombuffer(form, np.uint8).copy()
    digits = np.flatnonzero(text == ord("#"))
    for number in range(sys.maxsize):
        text[digits] = rng.integers(ord("0"), ord("9") + 1, len(digits), np.uint8)
        block = text.tobytes().replace(b"<clock>", b"%d" % (START // 100 + number))
        block = block.replace(b"<field>", word(number // FIELD_LIFE))
        block = block.replace(b"<message>", word(number // MESSAGE_LIFE))
        for cohort in range(COHORTS):
            age = (number + cohort * KEY_LIFE // COHORTS) // KEY_LIFE
            block = block.replace(b"<key%d>" % cohort, word(age * COHORTS + cohort))
        yield block


def usage(pid):
    """CPU seconds so far, and resident megabytes."""
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(stat[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def main(records=50_000_000):
    source, tenth, before = blocks(), max(records // BLOCK // 10, 1), 0.0
    options = ["run", "--key", "host", "--memory", str(MEGABYTES), "--log-level=error", "--state"]
    with (
        tempfile.TemporaryDirectory() as state,
        subprocess.Popen(
            [*COMMAND, *options, state], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as process,
    ):
        print("| Records | Mean MB | Most MB | Snapshot MB | Records per CPU-second |")
        print("|---|---|---|---|---|")
        for part in range(1, 11):
            sizes = []
            for _ in range(tenth):
                process.stdin.write(next(source))
                sizes.append(usage(process.pid)[1])
            seconds = usage(process.pid)[0]
            saved = sum(path.stat().st_size for path in Path(state).glob("*.snapshot")) / 2**20
            print(
                f"| {part * tenth * BLOCK:,} | {np.mean(sizes):.0f} | {max(sizes):.0f} "
                f"| {saved:.0f} | {tenth * BLOCK / (seconds - before):,.0f} |",
                flush=True,
            )
            before = seconds
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
