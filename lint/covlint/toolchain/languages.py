"""Source languages, and the file name suffixes that identify them.

The lists differ on purpose: a false match costs their callers different amounts.
"""

import posixpath
from typing import Literal

Language = Literal["c", "c++", "objc", "rust", "swift", "assembly", "other"]

MODULE_SUFFIXES = (".cppm", ".ixx", ".ccm", ".cxxm", ".c++m", ".mpp")  # of C++ module interfaces
# Case-sensitive: `.C` is C++.
_SUFFIXES_BY_LANGUAGE: frozendict[Language, tuple[str, ...]] = frozendict(
    {
        "c": (".c",),
        "c++": (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", *MODULE_SUFFIXES),
        "objc": (".m", ".mm"),
        "rust": (".rs",),
        "swift": (".swift",),
        "assembly": (".s", ".S", ".asm"),
    }
)
_LANGUAGE_BY_SUFFIX = frozendict(
    (suffix, language)
    for language, suffixes in _SUFFIXES_BY_LANGUAGE.items()
    for suffix in suffixes
)

# Appended to the stem of an object file, in this order, to guess the name of its source.
COMMON_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".swift")
# The main file of a clang or swiftc translation unit, as opposed to a header. As bytes, like the
# file names in a coverage mapping.
MAIN_FILE_SUFFIXES = tuple(
    suffix.encode() for suffix in (*COMMON_SOURCE_SUFFIXES, ".cp", ".c++", ".cu")
)
# All sources and headers, in lowercase. Only these files may be quoted in the output.
SOURCE_AND_HEADER_SUFFIXES = (
    *COMMON_SOURCE_SUFFIXES,
    *MODULE_SUFFIXES,
    *(".cp", ".c++", ".cu", ".hip", ".rs"),
    *(".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh"),
    *(".def", ".icc", ".inc", ".inl", ".ipp", ".tcc", ".tpp", ".txx"),
)
# The sources and headers for which gcc's function columns are compared with the text.
C_AND_CPP_SUFFIXES = (
    *(".c", ".cc", ".ch", ".cpp", ".cxx", ".c++"),
    *(".h", ".hc", ".hh", ".hpp", ".hxx", ".h++"),
)


def detect_language(path: str) -> Language:
    """Return the language of `path` by its suffix; "other" for a header or an unknown suffix."""
    return _LANGUAGE_BY_SUFFIX.get(posixpath.splitext(path)[1], "other")
