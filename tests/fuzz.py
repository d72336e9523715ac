"""Fuzz one parser with random edits of its seeds: python -m tests.fuzz TARGET DIRECTORY SECONDS.

SECONDS is CPU time. DIRECTORY gets a `failure-*` file for each distinct exception or timeout.
After a crash, the input that caused it is in `last-input`. SIGTERM ends the run early.
"""

import hashlib
import os
import random
import re
import signal
import sys
import time
import traceback

from covlint.support import limits
from tests.support import targets, tools

TIMEOUT_SECONDS = 10
# A few bytes can describe 100 million lines, whose report takes minutes without being a hang.
MAX_COUNTED_LINES = 200_000
MAX_EDITS = 4
EXTREME_VALUES = [
    b"\0",
    b"\x80",
    b"\xff",
    bytes(8),
    b"\xff" * 4,
    b"\xff" * 8,
    b"\xff" * 7 + b"\x7f",
]
EXTREME_NUMBERS = (0, 1, 2, 7, -1, 1 << 16, 1 << 31, 1 << 32, 1 << 63, (1 << 64) - 1, 1 << 64)
MAX_SPLICE_SIZE = 32


class InputTimeout(BaseException):
    """Not an `Exception`, so that covlint cannot handle it as an error of one input."""


def apply_edits(seed, edits, length_fraction):
    """Return `seed` with each (relative position, bytes, is_insertion) applied, then truncated."""
    data = bytearray(seed)
    for position, replacement, is_insertion in edits:
        offset = int(position * len(data))
        data[offset : offset + (0 if is_insertion else len(replacement))] = replacement
    return bytes(data[: int(length_fraction * len(data))])


def replace_number(seed):
    """Return `seed` with one decimal number replaced, which keeps a text format well-formed."""
    if not (matches := list(re.finditer(rb"\b\d+\b", seed))):
        return seed
    start, end = random.choice(matches).span()
    return seed[:start] + b"%d" % random.choice(EXTREME_NUMBERS) + seed[end:]


def generate_input(seeds):
    seed, edits = random.choice(seeds), []
    if seed.isascii() and random.random() < 0.3:
        return replace_number(replace_number(seed))
    for _ in range(random.randint(1, MAX_EDITS)):
        offset = random.randint(0, len(seed))
        replacements = [
            random.choice(EXTREME_VALUES),
            random.randbytes(random.randint(1, 4)),
            seed[offset : offset + random.randint(1, MAX_SPLICE_SIZE)],
        ]
        edits.append((random.random(), random.choice(replacements), random.random() < 0.2))
    return apply_edits(seed, edits, random.choice([1, 1, 1, random.random()]))


def raise_timeout(*_):
    raise InputTimeout(f"the input took more than {TIMEOUT_SECONDS} s of CPU time")


def main():
    name, directory, seconds = sys.argv[1:]
    seeds = targets.TARGETS[name].load_seeds()
    limits.MAX_COUNTED_LINES = MAX_COUNTED_LINES
    os.makedirs(directory, exist_ok=True)
    os.chdir(directory)
    input_count, failure_ids, received_signals = 0, set(), []
    signal.signal(signal.SIGPROF, raise_timeout)
    signal.signal(signal.SIGTERM, lambda number, _: received_signals.append(number))
    while time.process_time() < float(seconds) and not received_signals:
        data = generate_input(seeds)
        tools.write_file("last-input", data)
        signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
        try:
            # The rules and the commands cost ten times what decoding does.
            targets.run_target(name, data, decode_only=input_count % 8 > 0)
        except Exception, InputTimeout:
            trace = traceback.format_exc()
            failure_id = hashlib.sha256(re.sub(r"\d+", "", trace).encode()).hexdigest()[:8]
            failure_ids.add(failure_id)
            tools.write_file(f"failure-{failure_id}", data)
            tools.write_file(f"failure-{failure_id}.txt", trace)
        input_count += 1
    print(
        f"{name}: {input_count:,} inputs in {time.process_time():.0f} s of CPU time, "
        f"{len(failure_ids)} distinct failures"
    )
    sys.exit(1 if failure_ids else 0)


if __name__ == "__main__":
    main()
