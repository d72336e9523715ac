"""A long run shows its progress on the terminal."""

import time

from covlint.cli import status
from covlint.commands import pipeline
from covlint.config.settings import Settings
from covlint.containers.view import MMAP_THRESHOLD
from covlint.support.progress import FileCount, Phase, Step
from tests.support import craft
from tests.support.tools import write_file


def test_check_reports_its_phases_and_counts_the_binaries():
    large_binary = craft.make_binary(extra=[(".filler", bytes(MMAP_THRESHOLD))])
    paths, steps = [write_file(f"{name}.o", large_binary) for name in "abc"], []
    pipeline.check_inputs(Settings().apply_overrides(paths=paths), jobs=1, progress=steps.append)

    assert list(dict.fromkeys(map(str, steps))) == [
        "reading binaries",
        "reading binaries 3 of 3",
        "decoding mappings",
        "reading profiles",
        "reading sources",
        "checking",
    ]


def test_status_line_shows_each_step_and_is_cleared(capfd, monkeypatch):
    monkeypatch.setattr(status, "INITIAL_DELAY_SECONDS", 0)
    line, output = status.StatusLine(), ""
    for step, text in (
        (Step(Phase.BINARIES, FileCount(lambda: 120, 3000)), "reading binaries 120 of 3,000"),
        (Step(Phase.CHECKING), "checking"),
    ):
        line.begin_step(step)
        while f"\rcovlint: {text}" not in output:
            time.sleep(0.01)
            output += capfd.readouterr().err
    line.stop_updates()

    visible_text = ""
    for segment in (output + capfd.readouterr().err).split("\r"):
        visible_text = segment + visible_text[len(segment) :]
    assert visible_text.isspace()


def test_short_run_shows_no_status_line(capfd, monkeypatch):
    monkeypatch.setattr(status, "INITIAL_DELAY_SECONDS", 3600)
    line = status.StatusLine()
    line.begin_step(Step(Phase.CHECKING))
    line.stop_updates()

    assert capfd.readouterr().err == ""
