"""The inputs of one run, and the plan that assigns their roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from covlint.formats.data import DataTable
from covlint.formats.gcov import GcovData
from covlint.model.artifacts import NO_ARTIFACTS, LoadedArtifacts, ReportedArtifacts
from covlint.model.counts.build_counts import BuildCounts
from covlint.model.inputs.base import Input
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.gcov import GcovFile
from covlint.model.inputs.libraries import Library
from covlint.model.inputs.patterns import (
    PatternUse,
    Script,
    get_embedded_use,
    make_option_uses,
    writes_profiles,
)
from covlint.model.inputs.profiles import Profile, RawProfile
from covlint.model.matching.origins import ProfileMatching
from covlint.model.matching.runs import ProfileRun
from covlint.model.matching.selection import InputSelection
from covlint.model.miscounts.runtime_calls import RuntimeCall, find_runtime_calls, index_callers
from covlint.model.missing import MissingCode, UnmappedCode
from covlint.model.options import BuildOptions
from covlint.model.plan import Plan, make_plan
from covlint.model.records.record_table import RecordTable
from covlint.model.run_record import RunDirectory
from covlint.model.sources import Sources
from covlint.source.runtime_calls import RuntimeFunction
from covlint.source.syntax import SourceCode
from covlint.support.arrays import Mask
from covlint.support.errors import SkippedCheck
from covlint.toolchain import releases
from covlint.toolchain.releases import Release


@dataclass(frozen=True, eq=False)
class Build:
    """All loaded inputs. The joins between them are in `selection` and `counts`."""

    inputs: list[Input]
    options: BuildOptions
    record_table: RecordTable
    data_table: DataTable
    stored_runs: list[ProfileRun]
    sources: Sources
    source_code: Mapping[int, SourceCode]  # by file; only where needed to confirm a miscount
    libraries: list[Library]
    directories: Mapping[str, set[str]]  # by directory argument, the paths of the inputs in it
    unexpected_files: list[str]  # the non-profile files in a directory of raw profiles
    modification_times: Mapping[str, float]  # by the path of an input
    unmapped: UnmappedCode
    skipped_checks: Sequence[SkippedCheck] = ()  # of discovery; `sources` and `unmapped` have more
    run_directories: Sequence[RunDirectory] = ()
    loaded_artifacts: LoadedArtifacts = NO_ARTIFACTS

    @cached_property
    def binaries(self) -> list[Binary]:
        """The binaries that are not skipped."""
        return [item for item in self.inputs if isinstance(item, Binary) and not item.skipped]

    @cached_property
    def profiles(self) -> list[Profile]:
        return [item for item in self.inputs if isinstance(item, Profile)]

    @cached_property
    def raw_profiles(self) -> list[RawProfile]:
        return [profile for profile in self.profiles if isinstance(profile, RawProfile)]

    @cached_property
    def gcov_files(self) -> list[GcovFile]:
        return [item for item in self.inputs if isinstance(item, GcovFile)]

    @property
    def files_read(self) -> set[str]:
        """The paths of the inputs and of the archive members, libraries and sources they use."""
        return {
            *(item.path for item in self.inputs),
            *(item.file.extent.path for item in self.inputs if isinstance(item, Binary)),
            *(library.file.path for library in self.libraries),
            *(file.resolved_path for file in self.sources.files.values() if file.resolved_path),
        }

    @cached_property
    def max_clang_gcov_runs(self) -> int:
        from_clang = (file.contents for file in self.gcov_files if file.is_from_clang)
        return max(
            (contents.run_count or 0 for contents in from_clang if isinstance(contents, GcovData)),
            default=0,
        )

    @cached_property
    def release(self) -> Release:
        """The release of the llvm-cov that will read all inputs together."""
        versioned_inputs: Sequence[Input] = self.raw_profiles or [
            item for item in self.inputs if not item.skipped
        ]
        return self.options.release or Release(
            max((item.release.number for item in versioned_inputs), default=releases.DEFAULT)
        )

    @cached_property
    def matching(self) -> ProfileMatching:
        return ProfileMatching(
            self.binaries,
            self.profiles,
            self.data_table,
            self.stored_runs,
            self.modification_times,
            self.loaded_artifacts.object_paths,
        )

    @cached_property
    def plan(self) -> Plan:
        if self.options.committed:  # unrelated files, from which no report is made
            return Plan(roles={}, superseded={}, unselected={})
        plan = make_plan(
            self.inputs,
            self.matching,
            self.sources,
            self.modification_times,
            self.directories,
            self.run_directories,
        )
        return self.loaded_artifacts.skip_duplicates(plan)

    @cached_property
    def artifacts(self) -> ReportedArtifacts:
        return ReportedArtifacts(
            loaded=self.loaded_artifacts, plan=self.plan, record_table=self.record_table
        )

    @cached_property
    def selection(self) -> InputSelection:
        return InputSelection(
            record_table=self.record_table,
            sources=self.sources,
            matching=self.matching,
            stored_runs=self.stored_runs,
            roles=self.plan.roles,
            profiles=self.plan.profiles,
            reported_binaries=self.plan.reported_binaries,
            llvm_cov_binaries=self.plan.llvm_cov_binaries,
        )

    @cached_property
    def counts(self) -> BuildCounts:
        """The counts for all files that are not ignored."""
        return self.make_counts(self.sources.is_selected)

    def make_counts(self, selected_files: Mask) -> BuildCounts:
        """Return counts that measure impacts only in `selected_files`, a mask by file."""
        return BuildCounts(
            selection=self.selection,
            data_table=self.data_table,
            release=self.release,
            modification_times=self.modification_times,
            selected_files=selected_files,
        )

    @cached_property
    def runtime_calls(self) -> list[RuntimeCall]:
        """The calls in first-party code that write the profile or reset the counters."""
        return find_runtime_calls(self.counts, self.source_code)

    @cached_property
    def runtime_callers(self) -> dict[RuntimeFunction, set[Binary]]:
        """By runtime function, the binaries with one of `runtime_calls`."""
        return index_callers(self.runtime_calls)

    @cached_property
    def missing_code(self) -> MissingCode:
        return MissingCode(self.plan, self.selection.record_set, self.sources, self.unmapped)

    @cached_property
    def pattern_uses(self) -> list[PatternUse]:
        """The profile file patterns in the options, the binaries and the scripts."""
        plan = self.plan
        writers = [
            item
            for item in self.binaries
            if writes_profiles(item) and not plan.is_unused_input(item)
        ]
        if self.options.pattern:  # overrides the embedded patterns
            uses = make_option_uses(
                self.options.pattern, writers, self.options.release or Release(releases.DEFAULT)
            )
        else:
            uses = [use for binary in writers if (use := get_embedded_use(binary))]
        uses += [use for item in self.inputs if isinstance(item, Script) for use in item.uses]
        return [use for use in uses if use.text != "/dev/null"]
