"""A name search that stops at its limit is reported."""

from covlint.loading import name_search
from covlint.model.options import BuildOptions
from tests.support import craft
from tests.support.loading import load_build
from tests.support.tools import write_file


def get_skipped_checks(path):
    return load_build([path], BuildOptions(), jobs=0).build.skipped_checks


def test_guess_limit_is_reported_as_a_skipped_check(monkeypatch):
    functions = [craft.make_function("main"), craft.make_function("parse", line=7)]
    write_file("app", craft.make_binary(functions, names=["main"], linked=True))
    assert not get_skipped_checks("app")

    monkeypatch.setattr(name_search, "MAX_GUESSES", 2)
    [skipped_check] = get_skipped_checks("app")

    assert "stops after 2 candidate names" in skipped_check.message
