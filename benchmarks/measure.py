"""Wall time and peak memory of a command, including its worker processes."""

import statistics
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

SAMPLE_INTERVAL_SECONDS = 0.01
SHORT_RUN_SECONDS = 1  # a faster command is run three times as often


class Command(NamedTuple):
    arguments: list
    statuses: tuple = (0,)
    cwd: object = None

    def start_process(self):
        return subprocess.Popen(
            list(map(str, self.arguments)),
            cwd=self.cwd,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def measure_seconds(self):
        start = time.perf_counter()
        status = self.start_process().wait()
        if status not in self.statuses:
            raise SystemExit(f"exit status {status} from {' '.join(map(str, self.arguments))}")
        return time.perf_counter() - start

    def measure_peak_bytes(self):
        """Return the peak sum of the processes' PSS. Sampling is slow, so this run is not timed."""
        process, peak = self.start_process(), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peak = max(
                    peak,
                    sum(
                        member.memory_full_info().pss
                        for member in (parent, *parent.children(recursive=True))
                    ),
                )
            time.sleep(SAMPLE_INTERVAL_SECONDS)
        return peak


def measure_interleaved(command, reference, run_count):
    """Return the median seconds of both commands. They alternate, so noise affects both."""
    warm_up_seconds = command.measure_seconds()  # fills the file cache
    times = [
        (command.measure_seconds(), reference.measure_seconds())
        for _ in range(run_count * (3 if warm_up_seconds < SHORT_RUN_SECONDS else 1))
    ]
    return tuple(statistics.median(column) for column in zip(*times, strict=True))
