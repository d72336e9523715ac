"""The names that cargo and rustc give to their outputs.

Up to cargo 1.99 an output is `PROFILE/deps/NAME-HASH`. From 1.100 it is
`PROFILE/build/PACKAGE/HASH/out/NAME-HASH`.
"""

import os
import re

# The pattern of HASH, which distinguishes the builds of one target.
BUILD_HASH = "[0-9a-f]{16}"
_HASH_SUFFIX = re.compile(rf"-{BUILD_HASH}(?=\.\w+$|$)")
# The crate of one doctest, and the crates of a merged bundle, as a length-prefixed identifier.
DOCTEST_CRATE = re.compile(rb"8rust_out|19doctest_(?:bundle|runner)_\d{4}")


def get_target_name(path: str) -> str:
    """Return the file name of `path` without its build hash, in either directory layout."""
    return _HASH_SUFFIX.sub("", os.path.basename(path))
