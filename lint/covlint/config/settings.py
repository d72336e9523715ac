"""`Settings`: the values from the command line, the configuration file or the Python API."""

import os
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from covlint.config import values
from covlint.config.values import Suppression
from covlint.engine.registry import make_unknown_name_error
from covlint.model.enums import Severity
from covlint.model.options import BuildOptions
from covlint.support.errors import CovlintError
from covlint.support.files import find_repository_root
from covlint.toolchain import releases
lazy from covlint.config.probe import detect_release


class Setting(NamedTuple):
    """How the value of a setting is parsed."""

    parser: values.ValueParser
    is_list: bool = False
    # Makes a path in a configuration file relative to that file's directory.
    resolve_path: Callable[[str, Any], Any] | None = None
    configurable: bool = True

    def parse_value(self, key: str, value: Any, directory: str | None = None) -> Any:
        """Return the parsed `value`.

        `directory` is that of its configuration file, if it is from one.
        """

        def parse_item(key: str, item: Any) -> Any:
            item = self.parser(key, item)
            return (
                self.resolve_path(directory, item)
                if self.resolve_path and directory is not None
                else item
            )

        return values.parse_list(parse_item, key, value) if self.is_list else parse_item(key, value)


def _resolve_path(directory: str, path: str) -> str:
    return os.path.normpath(os.path.join(directory, path.replace("\\", "/")))


def _resolve_target_path(directory: str, pair: tuple[str, str]) -> tuple[str, str]:
    return pair[0], _resolve_path(directory, pair[1])


class Settings(NamedTuple):
    """Each annotated field is a configuration key and an argument of the API."""

    paths: Annotated[
        Sequence[str], Setting(values.parse_path, is_list=True, resolve_path=_resolve_path)
    ] = ()
    exclude: Annotated[Sequence[str], Setting(values.parse_nonempty_string, is_list=True)] = ()
    llvm: Annotated[int | None, Setting(values.parse_release)] = None
    arch: Annotated[str | None, Setting(values.parse_string)] = None
    pattern: Annotated[str | None, Setting(values.parse_string)] = None
    shared_storage: Annotated[bool, Setting(values.parse_boolean)] = False
    expect_runs: Annotated[int | None, Setting(values.parse_count)] = None
    committed: Annotated[bool, Setting(values.parse_boolean, configurable=False)] = False
    ignore_filename_regex: Annotated[
        Sequence[str], Setting(values.validate_regex, is_list=True)
    ] = ()
    path_equivalence: Annotated[
        Sequence[tuple[str, str]],
        Setting(values.parse_path_pair, is_list=True, resolve_path=_resolve_target_path),
    ] = ()
    compilation_dir: Annotated[
        str | None, Setting(values.parse_path, resolve_path=_resolve_path)
    ] = None
    select: Annotated[Sequence[str], Setting(values.parse_rule_name, is_list=True)] = ()
    ignore: Annotated[Sequence[str], Setting(values.parse_rule_name, is_list=True)] = ()
    severity: Annotated[Mapping[str, Severity], Setting(values.parse_severities)] = frozendict()
    suppress: Annotated[Sequence[Suppression], Setting(values.parse_suppression, is_list=True)] = ()
    baseline: Annotated[str | None, Setting(values.parse_path, resolve_path=_resolve_path)] = None
    fail_on: Annotated[Severity, Setting(values.parse_severity)] = Severity.ERROR
    allow_empty: Annotated[bool, Setting(values.parse_boolean)] = False
    fail_under: Annotated[Decimal | None, Setting(values.parse_percent)] = None
    fail_under_functions: Annotated[Decimal | None, Setting(values.parse_percent)] = None
    fail_under_branches: Annotated[Decimal | None, Setting(values.parse_percent)] = None
    fail_under_changed: Annotated[Decimal | None, Setting(values.parse_percent)] = None
    show_missing: Annotated[bool, Setting(values.parse_boolean)] = False
    all_sources: Annotated[bool, Setting(values.parse_boolean)] = False
    expect_shards: Annotated[int | None, Setting(values.parse_count)] = None
    config_path: str | None = None
    path_lists: Sequence[str] = ()  # the `@FILE` lists that `paths` came from
    skipped_files: Sequence[str] = ()  # no inputs, even if they are in a directory of `paths`

    def apply_overrides(
        self, llvm_cov: Any = None, llvm_profdata: Any = None, **overrides: Any
    ) -> Settings:
        """Return a copy with the values of `overrides`. None keeps the configured value."""
        parsed_values = {}
        for name, value in overrides.items():
            if name not in SETTINGS:
                raise make_unknown_name_error("argument", name, SETTINGS)
            if value is not None:
                is_single = isinstance(value, str | os.PathLike | Suppression)
                value = [value] if is_single and SETTINGS[name].is_list else value
                parsed_values[name] = SETTINGS[name].parse_value(name.replace("_", "-"), value)
        if llvm_cov is not None or llvm_profdata is not None:
            if "llvm" in parsed_values:
                raise CovlintError("pass --llvm, or --llvm-cov and --llvm-profdata, not both")
            parsed_values["llvm"] = _detect_tool_release(llvm_cov, llvm_profdata)
        # `../gen` is relative to the working directory, not to the root
        if "exclude" in parsed_values:
            parsed_values["exclude"] = tuple(
                os.path.abspath(glob) if glob.startswith(("../", "..\\")) else glob
                for glob in parsed_values["exclude"]
            )
        if parsed_values.get("committed"):  # most commits have nothing to check
            parsed_values.setdefault("allow_empty", True)
        return self._replace(**parsed_values)._apply_default_paths(
            has_explicit_paths="paths" in parsed_values
        )

    def _apply_default_paths(self, has_explicit_paths: bool) -> Settings:
        if not has_explicit_paths and not self.paths and not self.pattern:
            return self._replace(paths=[os.curdir])
        if not has_explicit_paths and self.allow_empty:  # the build directory may not exist yet
            return self._replace(paths=list(filter(os.path.lexists, self.paths)))
        return self

    @property
    def root(self) -> str:
        """The base directory of globs: that of the configuration, or else the repository root."""
        if self.config_path:
            return os.path.dirname(os.path.abspath(self.config_path))
        return find_repository_root()

    @property
    def protected_files(self) -> list[str]:
        """The files that these settings name or were read from. No output may replace them."""
        return [*self.paths, *self.path_lists, *filter(None, (self.config_path, self.baseline))]

    @property
    def build_options(self) -> BuildOptions:
        return BuildOptions(
            release=releases.select_release(self.llvm),
            arch=self.arch,
            pattern=self.pattern,
            shared_storage=self.shared_storage,
            expect_runs=self.expect_runs,
            committed=self.committed,
            tmpdir=os.environ.get("TMPDIR"),
            ignore_filename_regex=tuple(self.ignore_filename_regex),
            path_equivalence=tuple(self.path_equivalence),
            compilation_dir=self.compilation_dir,
        )


SETTINGS: frozendict[str, Setting] = frozendict(
    {
        name: hint.__metadata__[0]
        for name, hint in Settings.__annotations__.items()
        if hasattr(hint, "__metadata__")
    }
)


def _detect_tool_release(llvm_cov: Any, llvm_profdata: Any) -> int:
    return detect_release(
        None if llvm_cov is None else values.parse_path("llvm-cov", llvm_cov),
        None if llvm_profdata is None else values.parse_path("llvm-profdata", llvm_profdata),
    )
