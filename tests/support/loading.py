"""Load a build without running any rule."""

import os

from covlint.loading.discovery.search import discover_inputs
from covlint.loading.load import load_inputs
from covlint.support.globs import Globs


def load_build(paths, options, jobs):
    """Return the `LoadedBuild` of the files and directories in `paths`."""
    discovery = discover_inputs(paths, Globs((), os.curdir), lenient=options.committed)
    return load_inputs(discovery, options, jobs)
