"""Profile file patterns, their origins, and the runtimes that read them."""

import re
from enum import Enum, auto
from typing import NamedTuple

from covlint.formats.scripts.script_contents import ScriptContents
from covlint.formats.scripts.specifiers import DEFAULT_NAME, ProfilePattern
from covlint.model.inputs.base import Input
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.signature import compute_signatures
from covlint.model.locations import InputLocation, SourcePosition
from covlint.model.options import OPTION_LABEL
from covlint.toolchain import releases
from covlint.toolchain.releases import Release


class Dialect(NamedTuple):
    """The pattern syntax that a runtime supports."""

    specifiers: str
    supports_large_pools: bool

    @staticmethod
    def from_release(release: Release) -> Dialect:
        letters = (
            letter
            for letter, behaviour in releases.SUPPORTS_SPECIFIER.items()
            if release.has_behaviour(behaviour)
        )
        # Only the runtime binary shows whether it is a vendor's build that supports `%Nx`.
        return Dialect("".join(letters) + "x", release.has_behaviour(releases.SUPPORTS_LARGE_POOLS))

    @staticmethod
    def from_binary(binary: Binary) -> Dialect:
        release_numbers = [
            release_number
            for version in binary.raw_versions
            for release_number in releases.find_raw_readers(version)
        ]
        dialect = Dialect.from_release(
            Release(max(release_numbers)) if release_numbers else binary.release
        )
        runtime = binary.container.runtime if binary.container else None
        if not (runtime and runtime.is_linked):
            return dialect
        # Releases with one raw version differ here; the runtime's messages identify them.
        letters = re.sub("[tbx]", "", dialect.specifiers) + runtime.specifiers
        return dialect._replace(specifiers=letters)

    def parse_pattern(self, text: str) -> ProfilePattern:
        return ProfilePattern.parse_pattern(text, self.specifiers, self.supports_large_pools)


class PatternOrigin(Enum):
    """Where a pattern was found."""

    OPTION = auto()
    BINARY = auto()
    SCRIPT = auto()


class PatternUse(NamedTuple):
    text: str
    origin: PatternOrigin
    location: InputLocation
    dialect: Dialect
    writers: list[Binary]  # the binaries known to read it, all of this dialect
    position: SourcePosition | None = None
    doubles_percent: bool = False
    directory: str = ""  # in a script, the variable that precedes `text`
    is_single_run: bool = False  # a script runs one process under it, then reads the file
    is_named_later: bool = False  # a later command of the script names the file

    @property
    def pattern(self) -> ProfilePattern:
        return self.dialect.parse_pattern(self.text)


def writes_profiles(binary: Binary) -> bool:
    return binary.is_linked and binary.data is not None and not binary.is_build_tool


def make_option_uses(text: str, writers: list[Binary], release: Release) -> list[PatternUse]:
    """Return the uses of `text` from `--pattern`: one for each dialect among `writers`."""
    by_dialect: dict[Dialect, list[Binary]] = {}
    for binary in writers:
        by_dialect.setdefault(Dialect.from_binary(binary), []).append(binary)
    return [
        PatternUse(
            text=text,
            origin=PatternOrigin.OPTION,
            location=InputLocation(OPTION_LABEL),
            dialect=dialect,
            writers=binaries,
        )
        for dialect, binaries in (by_dialect or {Dialect.from_release(release): []}).items()
    ]


def get_embedded_use(binary: Binary) -> PatternUse | None:
    """Return the pattern that is compiled into `binary`, or None if there is none."""
    encoded = binary.container.runtime.pattern if binary.container else None
    if not encoded:
        return None
    text = encoded.decode("utf-8", "backslashreplace")
    return PatternUse(
        text=text,
        origin=PatternOrigin.BINARY,
        location=binary.get_location(),
        dialect=Dialect.from_binary(binary),
        writers=[binary],
    )


class Script(Input):
    kind = "script"

    def __init__(self, path: str, release: Release, contents: ScriptContents) -> None:
        super().__init__(path, True, release)
        self._contents = contents
        self.llvm_cov_calls = contents.calls
        self.uses = [
            PatternUse(
                text=setting.pattern,
                origin=PatternOrigin.SCRIPT,
                location=self.get_location(),
                dialect=Dialect.from_release(release),
                writers=[],
                position=self.get_position(setting.offset),
                doubles_percent=setting.doubles_percent,
                directory=setting.directory,
                is_single_run=setting.is_single_run,
                is_named_later=setting.is_named_later,
            )
            for setting in contents.settings
        ]

    @property
    def has_coverage_settings(self) -> bool:
        """Whether it sets a pattern or calls llvm-cov. A wrapper around a program does neither."""
        return self._contents.has_pattern_setting or bool(self.llvm_cov_calls)

    def get_position(self, offset: int) -> SourcePosition:
        return SourcePosition(self.path, *self._contents.get_line_and_column(offset))


class ProcessInfo(NamedTuple):
    """The run-time values in a file name. None is printed as a placeholder."""

    pid: int | None = None
    host: str | None = None
    tmpdir: str | None = None


def predict_file_names(binary: Binary, text: str | None, process: ProcessInfo) -> list[str]:
    """Return the result of `__llvm_profile_get_filename`; several if `binary` is stripped.

    `text` is the pattern from the environment, or None if there is none.
    """
    embedded = get_embedded_use(binary)
    pattern = Dialect.from_binary(binary).parse_pattern(
        text or (embedded.text if embedded else DEFAULT_NAME)
    )
    no_build_id = pattern.count_specifier("b") and not binary.build_id
    if (
        pattern.repeated_specifier
        or no_build_id
        or (pattern.count_specifier("t") and process.tmpdir is None)
    ):
        return [DEFAULT_NAME]
    values = {
        "p": "<pid>" if process.pid is None else str(process.pid),
        "h": "<host>" if process.host is None else process.host,
        "t": f"{process.tmpdir}/",
        "b": binary.build_id.hex(),
    }
    if not pattern.pool:
        return [pattern.expand_specifiers(values)]
    unknown_slot = process.pid is None and pattern.pool > 1
    slot = f"<pid mod {pattern.pool}>" if unknown_slot else (process.pid or 0) % pattern.pool
    signatures = list(map(str, compute_signatures(binary))) or ["<signature>"]
    return [
        pattern.expand_specifiers(values | {"m": f"{signature}_{slot}"}) for signature in signatures
    ]
