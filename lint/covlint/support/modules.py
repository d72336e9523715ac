"""Import whole packages."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType


def import_modules(package_name: str) -> Iterator[ModuleType]:
    """Import and yield each module of the package, including those of its subpackages."""
    for module in pkgutil.walk_packages(import_module(package_name).__path__, f"{package_name}."):
        yield import_module(module.name)
