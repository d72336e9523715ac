"""The `covlint merge` command that reads the same inputs as a check."""

import os
import shlex

from covlint.config import config_file
from covlint.config.settings import Settings
from covlint.support.errors import CovlintError

OUTPUT_DIRECTORY = "cov"
MAX_PATHS_LENGTH = 300
# The settings that both `check` and `merge` take as options.
SHARED_SETTINGS = (
    "llvm",
    "arch",
    "exclude",
    "ignore_filename_regex",
    "path_equivalence",
    "compilation_dir",
)


def format_merge_command(settings: Settings) -> str:
    """Return a shell command with each of `settings` that the configuration does not supply."""
    configured, options = _select_configuration(settings)
    for name in SHARED_SETTINGS:
        value = getattr(settings, name)
        if value and value != getattr(configured, name):
            for item in [value] if isinstance(value, str | int) else value:
                text = ",".join(item) if isinstance(item, tuple) else str(item)
                options += [f"--{name.replace('_', '-')}", text]
    paths = shlex.join(
        os.path.join(os.curdir, path) if path.startswith("-") else path for path in settings.paths
    )
    if len(paths) > MAX_PATHS_LENGTH:
        paths = "" if list(settings.paths) == list(configured.paths) else "PATH..."
    words = ("covlint merge", paths, shlex.join([*options, "-o", OUTPUT_DIRECTORY]))
    return " ".join(filter(None, words))


def _select_configuration(settings: Settings) -> tuple[Settings, list[str]]:
    """Return the configuration that `settings` started from, and the options that select it."""
    try:
        discovered = config_file.discover_config()
    except CovlintError:  # The check did not read this file, so the merge must not read it.
        discovered = None
    if discovered is not None and discovered.config_path == settings.config_path:
        return discovered, []
    if settings.config_path is None:
        return Settings(), ["--isolated"]
    return Settings(), ["--config", settings.config_path]
