"""Reads `covlint.toml`, or `[tool.covlint]` in `pyproject.toml`."""

import os
from collections.abc import Mapping
from typing import Any
lazy import tomllib

from covlint.config import values
from covlint.config.settings import SETTINGS, Settings
from covlint.engine.registry import make_unknown_name_error
from covlint.support.errors import CovlintError, describe_error
from covlint.support.files import read_text, walk_to_repository_root

CONFIG_FILE_NAME, PYPROJECT_FILE_NAME = "covlint.toml", "pyproject.toml"
# Configuration key -> field of `Settings`.
KEYS = frozendict(
    {name.replace("_", "-"): name for name, setting in SETTINGS.items() if setting.configurable}
)


def discover_config() -> Settings:
    """Return the nearest configuration up to the repository root, or else the default settings."""
    for directory in walk_to_repository_root():
        for name in (CONFIG_FILE_NAME, PYPROJECT_FILE_NAME):
            path = os.path.relpath(os.path.join(directory, name))
            # A dangling symlink is read too, so that it is an error and not the default settings.
            is_present = os.path.isfile(path) or (os.path.islink(path) and not os.path.exists(path))
            if is_present and (settings := _read_settings(path, required=False)):
                return settings
    return Settings()


def read_config(path: str) -> Settings:
    if settings := _read_settings(path, required=True):
        return settings
    raise CovlintError(f"{path}: it has no [tool.covlint] table")


def _read_settings(path: str, required: bool) -> Settings | None:
    """Return the settings in the file at `path`, or None if it has no table for covlint."""
    try:
        text, is_pyproject = read_text(path), os.path.basename(path) == PYPROJECT_FILE_NAME
        if is_pyproject and not required and "covlint" not in text:
            return None
        table: Any = tomllib.loads(text.encode().decode())
        if is_pyproject or "tool" in table:
            table = _get_covlint_table(
                table, is_dedicated=os.path.basename(path) == CONFIG_FILE_NAME
            )
        return (
            None
            if table is None
            else _parse_settings(values.parse_table("tool.covlint", table), path)
        )
    except UnicodeError:
        raise CovlintError(f"{path}: it is not valid UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise CovlintError(f"{path}: it is not valid TOML: {error}") from None
    except (OSError, CovlintError) as error:
        target = f" (a symlink to {os.readlink(path)})" if os.path.islink(path) else ""
        raise CovlintError(f"{path}{target}: {describe_error(error)}") from None


def _get_covlint_table(document: Mapping[str, Any], is_dedicated: bool) -> Any:
    """Return `[tool.covlint]`, or None. Raise if a setting is where it would have no effect."""
    tools = values.parse_table("tool", document.get("tool", {}))
    table = tools.get("covlint")
    misplaced_keys = [
        *(key for key in document if key == "covlint" or (table is not None and key in KEYS)),
        *(f"tool.{key}" for key in ("severity", "suppress") if table is not None and key in tools),
        *(
            f"{key}.covlint"
            for key, value in document.items()
            if key.lower() in ("tool", "tools") and key != "tool"
            if isinstance(value, Mapping) and "covlint" in value
        ),
    ]
    if is_dedicated:
        misplaced_keys += [key for key in document if key != "tool"]
        misplaced_keys += [f"tool.{key}" for key in tools if key != "covlint"]
    if misplaced_keys:
        key = misplaced_keys[0]
        name = key.rpartition(".")[2]
        fix = f"; write `tool.covlint.{name}`" if name in KEYS else ""
        raise CovlintError(f"`{key}` stands outside the [tool.covlint] table{fix}")
    return table


def _parse_settings(table: Mapping[str, Any], path: str) -> Settings:
    parsed_values = {}
    for key, value in table.items():
        if key not in KEYS:
            raise make_unknown_name_error("key", key, KEYS)
        parsed_values[KEYS[key]] = SETTINGS[KEYS[key]].parse_value(
            key, value, os.path.dirname(path)
        )
    return Settings(config_path=path, **parsed_values)
