"""Keep the environment variables that tune covlint's own process from the commands it runs."""

import os

_private_names: set[str] = set()


def set_private_default(name: str, value: str) -> None:
    """Set the variable `name` unless it is set, and omit it from `copy_user_environment`."""
    if name not in os.environ:
        os.environ[name] = value
        _private_names.add(name)


def copy_user_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _private_names}
