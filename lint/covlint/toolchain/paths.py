"""Recognise the source paths of system libraries, toolchains and downloaded packages.

All paths have forward slashes.
"""

import re

from covlint.toolchain.cargo import BUILD_HASH

# A search is several times as fast if the whole pattern starts with one literal, here a slash.
_SYSTEM_PREFIX = re.compile(
    r"/(usr|usr/local|opt/homebrew|opt/local)"
    r"/(include|lib(32|64|x32|exec)?|share|cargo|rustup|Cellar|opt)/"
    r"|/usr/src/(googletest|gtest|gmock|debug|rustc-[\d.]+)/"
    r"|/(lib(32|64|x32)?|rustc/[0-9a-f.]+|rust/deps|nix/store|opt/rh)/"
    r"|/(Library/Developer|System/Library)/"
)
_SYSTEM_DIRECTORY = re.compile(
    r"/(?:include/c\+\+/v?\d[^/]*|lib(64)?/(clang/\d[^/]*|gcc/[^/]+-[^/]+)|lib/rustlib"
    r"|usr/lib/swift|sysroot/usr|[\w.]+\.sdk/(usr|System)"
    r"|Xcode[\w.-]*\.app|Microsoft Visual Studio|Windows Kits)/"
)
_PACKAGE_DIRECTORY = re.compile(
    rf"/(?:registry/src/[^/]*-{BUILD_HASH}|git/checkouts/[^/]+-{BUILD_HASH}/[0-9a-f]{{7,}}"
    r"|\.cargo/(registry|git)|\.rustup|\.conan2?|vcpkg_installed|vcpkg/installed"
    r"|_deps|\.build/checkouts|SourcePackages/checkouts|Pods|node_modules|site-packages)/"
)


def is_pseudo_file(name: str) -> bool:
    """Return whether the file `name` is one that the compiler makes up, such as `<built-in>`."""
    return name.startswith("<") and name.endswith(">")


def is_system_path(path: str) -> bool:
    """Return whether `path` belongs to the system or a toolchain, or is a pseudo-file."""
    is_in_system = _SYSTEM_PREFIX.match(path) or _SYSTEM_DIRECTORY.search(path)
    return bool(is_in_system) or is_pseudo_file(path.rpartition("/")[2])


def is_package_path(path: str) -> bool:
    """Return whether `path` is in a directory that a package manager downloads to."""
    return path.startswith("/cargo/registry/") or bool(_PACKAGE_DIRECTORY.search(f"/{path}"))
