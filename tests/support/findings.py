"""Binaries with `reversed-region` findings, and the findings that the command prints."""

import json

from tests.support import craft
from tests.support.tools import run_covlint

DEFAULT_UNITS = (("/src", "app.c"),)
REVERSED_MAPPING = craft.make_mapping([craft.make_code_region(span=(5, 9, 0, 3))])


def make_corrupt_binary(*names, units=DEFAULT_UNITS):
    """Return a binary with a valid `main`, and a reversed region in each function of `names`."""
    # The `main` of other `units` has another hash, so that it does not collide with the default.
    main = craft.make_function("main", hash=0x18 if units == DEFAULT_UNITS else 1)
    functions = [craft.make_function(name, REVERSED_MAPPING) for name in names]
    return craft.make_binary([main, *functions], units=units)


def list_findings(*arguments, **options):
    """Run `covlint check`, and return the rule, function and severity of each finding."""
    process = run_covlint("check", "--format", "json", "--llvm", 22, *arguments, **options)
    return [
        (finding["rule"], finding["function"], finding["severity"])
        for finding in json.loads(process.stdout)["findings"]
    ]
