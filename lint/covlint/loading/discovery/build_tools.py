"""Recognise the programs that a build system compiles with the project's flags for its own use."""

import glob
import os
import re
from functools import lru_cache

from covlint.toolchain.cargo import BUILD_HASH

# CMake and Meson reserve these directories. CMake puts a target's objects in `CMakeFiles/NAME.dir`.
_PRIVATE_DIRECTORY = re.compile(r"(^|/)(CMakeFiles/(?![^/]+\.dir/)|meson-private/)")
# Before cargo 1.100, `build/PACKAGE-HASH` holds only build scripts, and tests are in `deps`.
_OLD_LAYOUT_BUILD_SCRIPT = re.compile(rf"/build/[^/]+-{BUILD_HASH}/build[-_]script[-_][^/]+$")
# Since then every target is in `build/PACKAGE/HASH/out`, including a test named `build_script_x`.
_NEW_LAYOUT_BUILD_SCRIPT = re.compile(
    rf"(?P<unit_directory>.*/build/[^/]+/{BUILD_HASH})/out/build[-_]script[-_][^/]+$"
)


@lru_cache(maxsize=1024)
def _is_private_directory(directory: str, input_directory: str) -> bool:
    """Return whether `directory` is reserved by CMake or Meson.

    Ancestors of `input_directory` are not tested, since a checkout may have any name.
    """
    relative_path = os.path.relpath(directory, input_directory).replace(os.sep, "/")
    return bool(_PRIVATE_DIRECTORY.search(relative_path + "/"))


def _is_cargo_build_script(absolute_path: str) -> bool:
    if "script" not in os.path.basename(absolute_path):
        return False
    if match := _NEW_LAYOUT_BUILD_SCRIPT.match(absolute_path):
        # cargo names a fingerprint after the kind of target, and links a build script to that name.
        return any(
            glob.glob(f"{subdirectory}/build-script-*", root_dir=match["unit_directory"])
            for subdirectory in ("fingerprint", "out")
        )
    return bool(_OLD_LAYOUT_BUILD_SCRIPT.search(absolute_path))


def is_build_tool(path: str, input_directory: str) -> bool:
    """Return whether the binary `path`, found in `input_directory`, is in a reserved location."""
    absolute_path = os.path.abspath(path).replace(os.sep, "/")
    return _is_cargo_build_script(absolute_path) or _is_private_directory(
        os.path.dirname(absolute_path), os.path.abspath(input_directory)
    )
