"""Options that several commands share. A command takes a group of them as one parameter."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from covlint.cli.arguments import expand_paths, find_list_files
from covlint.toolchain.releases import NEWEST, OLDEST
lazy from covlint.config.config_file import discover_config, read_config
lazy from covlint.config.settings import Settings
lazy from covlint.support.workers import get_default_job_count


class TextOrJson(StrEnum):
    TEXT = "text"
    JSON = "json"


Strings = list[str] | None
SimpleFormat = Annotated[TextOrJson, Option("--format", help="The format on stdout.")]
LlvmCov = Annotated[
    str | None, Option(metavar="PATH", help="Target the release that this llvm-cov behaves as.")
]
LlvmProfdata = Annotated[
    str | None,
    Option(metavar="PATH", help="Target the release that this llvm-profdata behaves as."),
]


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """The options of every command that loads inputs."""

    llvm: Annotated[
        int | None, Option(metavar="N", help=f"Target this LLVM release, {OLDEST} to {NEWEST}.")
    ] = None
    arch: Annotated[
        str | None, Option(metavar="NAME", help="Use only this slice of a universal binary.")
    ] = None
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            "-j",
            min=1,
            metavar="N",
            help="Worker processes. [default: the number of cores, up to 8]",
        ),
    ] = None

    @property
    def job_count(self) -> int:
        return self.jobs or get_default_job_count()


@dataclass(frozen=True, kw_only=True)
class ProjectOptions(LoadOptions):
    """The arguments of every command that reads a configuration and a whole build."""

    paths: Annotated[
        Strings,
        Argument(
            metavar="PATH",
            help="Files, directories, or @FILE lists. "
            "[default: as configured, or the working directory]",
            show_default=False,
        ),
    ] = None
    llvm_cov: LlvmCov = None
    exclude: Annotated[
        Strings, Option(metavar="GLOB", help="Skip these files and directories.")
    ] = None
    ignore_filename_regex: Annotated[
        Strings, Option(metavar="REGEX", help="Omit these sources from the report. Repeatable.")
    ] = None
    path_equivalence: Annotated[
        Strings, Option(metavar="FROM,TO", help="Sources built in FROM are now in TO. Repeatable.")
    ] = None
    compilation_dir: Annotated[
        str | None, Option(metavar="DIR", help="The base directory of relative source paths.")
    ] = None
    config: Annotated[str | None, Option(metavar="FILE", help="Read this configuration.")] = None
    isolated: Annotated[bool, Option("--isolated", help="Read no configuration.")] = False

    def build_settings(self, **overrides: Any) -> Settings:
        """Return the configuration, overridden by these options and by `overrides`.

        `overrides` holds a command's further settings by name. None keeps the configured value.
        """
        configured = self._read_configuration()._replace(path_lists=find_list_files(self.paths))
        return configured.apply_overrides(
            paths=expand_paths(self.paths) if self.paths else None,
            exclude=self.exclude or None,
            llvm=self.llvm,
            llvm_cov=self.llvm_cov,
            arch=self.arch,
            ignore_filename_regex=self.ignore_filename_regex or None,
            path_equivalence=self.path_equivalence or None,
            compilation_dir=self.compilation_dir,
            **overrides,
        )

    def _read_configuration(self) -> Settings:
        if self.config:
            return read_config(self.config)
        return Settings() if self.isolated else discover_config()
