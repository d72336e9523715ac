"""Infer the LLVM release that built a binary."""

from functools import cache

from covlint.containers.base import Container
from covlint.formats.data import DataSection
from covlint.formats.profile.flags import VERSION_MASK
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

CLANG_18_RAW_VERSION = 9
LAST_WITH_OLD_BITMAPS = releases.find_raw_readers(CLANG_18_RAW_VERSION)[-1]


def infer_raw_versions(container: Container | None, data: DataSection | None) -> tuple[int, ...]:
    """Return the raw profile version that a binary writes; several candidates if it is stripped."""
    if container is None:
        return ()
    if (word := container.runtime.version_word) is not None:
        return (word & VERSION_MASK,)
    by_layout = data.raw_versions if data else ()
    by_compiler = {
        releases.FORMATS[release_number].raw
        for release_number in container.clang_releases
        if release_number in releases.FORMATS
    }
    return tuple(version for version in by_layout if version in by_compiler) or by_layout


def has_clang_18_bitmaps(data: DataSection | None) -> bool:
    return data is not None and data.raw_versions == (CLANG_18_RAW_VERSION,)


def reads_old_bitmaps(indexed_versions: list[int]) -> bool | None:
    """Return whether llvm-cov reads MC/DC indexes as LLVM 18 does; None without `indexed_versions`.

    That depends on the version of the indexed profile.
    """
    last_old = releases.FORMATS[LAST_WITH_OLD_BITMAPS].indexed
    return max(indexed_versions) <= last_old if indexed_versions else None


def infer_release(
    container: Container | None, data: DataSection | None, old_bitmaps: bool | None = None
) -> Release:
    """Return the newest release that supports a binary: the default if the user selects none."""
    if has_clang_18_bitmaps(data) and old_bitmaps is not False:
        return Release(LAST_WITH_OLD_BITMAPS)
    return _find_newest_reader(infer_raw_versions(container, data))


@cache
def _find_newest_reader(versions: tuple[int, ...]) -> Release:
    readers = (
        release_number
        for version in versions
        for release_number in releases.find_raw_readers(version)
    )
    return Release(max([releases.DEFAULT, *readers]))
