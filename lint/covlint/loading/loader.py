"""Schedule the reading of all input files, and assemble the results into a `Build`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from covlint.formats.data import DataPool
from covlint.formats.gcov import GcovData, GcovNotes
from covlint.formats.scripts.script_contents import ScriptContents
from covlint.loading.artifacts import read_artifacts
from covlint.loading.compiler_probes import is_compiler_probe
from covlint.loading.discovery.search import Discovery
from covlint.loading.input_file import PROFILE_KINDS, FileKind, InputFile
from covlint.loading.libraries import find_libraries
from covlint.loading.name_recovery import recover_missing_names
from covlint.loading.object_decoding import DecodedObject, DecodingResult, ObjectDecoder
from covlint.loading.profile_runs import LoadedProfiles, collect_profiles
from covlint.loading.readers.gcov import make_gcov_inputs, read_gcov
from covlint.loading.readers.indexed import IndexedProfileResult, read_indexed_profiles
from covlint.loading.readers.objects import OpenedObject, PendingObjects
from covlint.loading.readers.raw import (
    PendingRawProfiles,
    RawProfileResult,
    start_reading_raw_profiles,
)
from covlint.loading.readers.scripts import read_script
from covlint.loading.sources.artifact_paths import find_artifact_paths, read_local_digests
from covlint.loading.sources.checkouts import unite_checkouts
from covlint.loading.sources.digests import CompiledBinary
from covlint.loading.sources.gcov_sources import GcovSourceReader
from covlint.loading.sources.mapped_files import MappedBinary, list_program_paths
from covlint.loading.sources.source_code import read_source_code
from covlint.loading.sources.source_files import (
    TimedBinary,
    prefetch_statuses,
    start_reading_sources,
)
from covlint.loading.uninstrumented.unmapped_code import find_unmapped_code
from covlint.model.artifacts import NO_ARTIFACTS, LoadedArtifacts
from covlint.model.build import Build
from covlint.model.inputs import runtime
from covlint.model.inputs.base import Input
from covlint.model.inputs.binary import Binary, BinaryAttributes
from covlint.model.inputs.patterns import Script
from covlint.model.inputs.profiles import IndexedProfile
from covlint.model.options import BuildOptions
from covlint.model.records.contents import BinaryContents, gather_contents
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import Sources
from covlint.support.errors import Failure
from covlint.support.progress import Phase
from covlint.support.workers import (
    BATCHES_PER_JOB,
    BatchFunction,
    TaskFailure,
    WorkerPool,
    make_batch_function,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

# Iterating waits for the workers, and yields each input file that was read, with its result.
type _PendingReads[Result] = Iterator[tuple[InputFile, Result]]
type _ObjectContents = list[tuple[DecodedObject, BinaryContents]]


def _list_timed_binaries(objects: list[DecodedObject]) -> list[TimedBinary]:
    return [
        TimedBinary(decoded.opened.file, decoded.input_file.modification_time)
        for decoded in objects
        if decoded.opened.file.container and not decoded.opened.skipped
    ]


def _list_compiled_binaries(objects: _ObjectContents) -> list[CompiledBinary]:
    return [
        CompiledBinary(
            file=decoded.opened.file,
            contents=contents,
            modification_time=decoded.input_file.modification_time,
        )
        for decoded, contents in objects
        if not decoded.opened.skipped
    ]


class Loader:
    """Each step submits work as early as possible, and waits only for the results it needs."""

    def __init__(self, discovery: Discovery, options: BuildOptions, workers: WorkerPool) -> None:
        self._discovery, self._input_files = discovery, discovery.input_files
        self._options, self._workers = options, workers
        self._release = options.release or Release(releases.DEFAULT)
        self._inputs: dict[InputFile, list[Input]] = {file: [] for file in self._input_files}
        self._failure_messages: dict[InputFile, str] = {}
        self._skipped_checks = list(discovery.skipped_checks)
        self._artifacts = NO_ARTIFACTS
        self._data_pool = DataPool()
        self._has_profiles = any(file.kind in PROFILE_KINDS for file in self._input_files)

    @property
    def failures(self) -> list[Failure]:
        """The input files that could not be read, in discovery order."""
        messages = self._failure_messages
        return [
            Failure(file.path, messages[file]) for file in self._input_files if file in messages
        ]

    def assemble_build(
        self,
        pending_objects: PendingObjects,
        pending_raw: PendingRawProfiles | None,
        later_packages: Sequence[str],
    ) -> Build:
        """Read the input files that are not yet pending, wait for all, and return the build."""
        workers = self._workers
        # Each batch pools what its profiles share, so few batches are best.
        indexed = self._start_reading(read_indexed_profiles, FileKind.INDEXED, batches_per_job=1)
        gcov = self._start_reading(make_batch_function(read_gcov), FileKind.NOTES, FileKind.DATA)
        scripts = self._start_reading(make_batch_function(read_script), FileKind.SCRIPT)
        packages = ("covlint.model", "covlint.loading", *later_packages)
        workers.import_while_busy(packages)

        decoder = self._start_decoding_objects(pending_objects)
        # Raw profiles repeat the name chunks of their binaries, which are decoded by now.
        pending_raw = pending_raw or start_reading_raw_profiles(
            self._input_files, decoder.names.chunks, workers
        )
        raw = self._iterate_successes(*pending_raw)
        statuses = prefetch_statuses(decoder.pending_table.files, self._options)
        workers.import_while_busy(packages)
        record_table, objects = self._collect_objects(decoder.finish_decoding(self._data_pool))
        del decoder  # its pools have a second copy of the records
        wait_for_sources = start_reading_sources(
            record_table,
            _list_timed_binaries(objects),
            self._options,
            self._has_profiles,
            statuses,
            workers,
        )
        all_contents = gather_contents(record_table, [decoded.parts for decoded in objects])
        object_contents = list(zip(objects, all_contents, strict=True))

        workers.report_phase(Phase.PROFILES)
        profiles = self._add_profiles(indexed, raw, objects)
        self._add_gcov_files(gcov)
        self._add_scripts(scripts)

        workers.report_phase(Phase.SOURCES)
        binaries = self._add_binaries(object_contents, profiles)
        sources = wait_for_sources(_list_compiled_binaries(object_contents))

        workers.report_phase(Phase.CHECKING)
        return self._make_build(record_table, profiles, binaries, sources)

    def _select_input_files(self, *kinds: FileKind) -> list[InputFile]:
        return [file for file in self._input_files if file.kind in kinds]

    def _start_reading[Result](
        self,
        read_batch: BatchFunction[InputFile, Result],
        *kinds: FileKind,
        batches_per_job: int = BATCHES_PER_JOB,
    ) -> _PendingReads[Result]:
        """Submit the input files of `kinds` to `read_batch` now, and return the pending results."""
        files = self._select_input_files(*kinds)
        weights = [file.weight for file in files]
        results = self._workers.map_batches(read_batch, files, weights, batches_per_job)
        return self._iterate_successes(files, results)

    def _iterate_successes[Result](
        self, files: list[InputFile], results: Iterable[Result | TaskFailure]
    ) -> _PendingReads[Result]:
        """Wait for all `results`, then yield each of `files` with its result. Record failures."""
        for file, result in zip(files, list(results), strict=True):
            if isinstance(result, TaskFailure):
                self._failure_messages[file] = result.message
            else:
                yield file, result

    def _record_object_failure(
        self, input_file: InputFile, opened: OpenedObject, failure: TaskFailure
    ) -> None:
        """Record `failure` for `input_file`, unless another of its objects has already failed."""
        prefix = f"{opened.file.member}: " if opened.file.member else ""
        self._failure_messages.setdefault(input_file, prefix + failure.message)

    def _start_decoding_objects(self, pending: PendingObjects) -> ObjectDecoder:
        """Wait until the `pending` objects are open, and start decoding their sections."""
        self._workers.report_phase(Phase.BINARIES)
        results = self._iterate_successes(pending.input_files, pending.results)
        batches = [(file, batch) for file, file_batches in results for batch in file_batches]
        self._workers.report_phase(Phase.MAPPINGS)
        return ObjectDecoder(batches, self._options, self._has_profiles, self._workers)

    def _collect_objects(self, result: DecodingResult) -> tuple[RecordTable, list[DecodedObject]]:
        """Record the failures of `result`. Return its table with checkouts united, and objects."""
        for input_file, opened, failure in result.failures:
            self._record_object_failure(input_file, opened, failure)
        binaries = [
            MappedBinary(file=decoded.opened.file, rows=decoded.parts.records)
            for decoded in result.objects
        ]
        profile_paths = [file.path for file in self._select_input_files(FileKind.INDEXED)]
        objects = [binary.file for binary in binaries if binary.is_merged]
        artifacts = read_artifacts(objects, profile_paths, self._workers)
        paths = find_artifact_paths(artifacts, list_program_paths(result.record_table, binaries))
        self._artifacts = LoadedArtifacts(artifacts=artifacts, root=paths.root)
        return unite_checkouts(result.record_table, binaries, self._options, paths), result.objects

    def _add_profiles(
        self,
        indexed: _PendingReads[IndexedProfileResult],
        raw: _PendingReads[RawProfileResult],
        objects: list[DecodedObject],
    ) -> LoadedProfiles:
        binary_names, release = (decoded.parts.names for decoded in objects), self._options.release
        loaded = collect_profiles(
            list(indexed), list(raw), self._data_pool, binary_names, release, self._workers
        )
        for file, profile in loaded.profiles.items():
            self._inputs[file].append(profile)
        for file, failure in loaded.failures.items():
            self._failure_messages[file] = failure.message
        return loaded

    def _add_gcov_files(self, reads: _PendingReads[GcovNotes | GcovData]) -> None:
        contents_by_file, source_reader = dict(reads), GcovSourceReader()
        gcov_inputs = make_gcov_inputs(contents_by_file, self._release, source_reader)
        for file, gcov_input in zip(contents_by_file, gcov_inputs, strict=True):
            self._inputs[file].append(gcov_input)
        self._skipped_checks += source_reader.skipped_checks

    def _add_scripts(self, reads: _PendingReads[ScriptContents]) -> None:
        for file, contents in reads:
            self._inputs[file].append(Script(file.path, self._release, contents))

    def _add_binaries(self, objects: _ObjectContents, profiles: LoadedProfiles) -> list[Binary]:
        """Recover the missing function names of `objects`. Add and return their binaries."""
        recoveries, skipped_checks = recover_missing_names(
            [(decoded.opened.file, contents) for decoded, contents in objects],
            profiles.names,
            profiles.data_table.name_hash,
            self._workers,
        )
        self._skipped_checks += skipped_checks
        indexed_profiles = (
            item for item in profiles.profiles.values() if isinstance(item, IndexedProfile)
        )
        reads_old_bitmaps = runtime.reads_old_bitmaps(
            [profile.version for profile in indexed_profiles if profile.version]
        )
        binaries = []
        for (decoded, contents), recovered in zip(objects, recoveries, strict=True):
            if isinstance(recovered, TaskFailure):
                self._record_object_failure(decoded.input_file, decoded.opened, recovered)
                continue
            attributes = self._make_binary_attributes(decoded, contents, reads_old_bitmaps)
            binary = Binary(decoded.opened.file, attributes, contents, recovered)
            self._inputs[decoded.input_file].append(binary)
            binaries.append(binary)
        return binaries

    def _make_binary_attributes(
        self, decoded: DecodedObject, contents: BinaryContents, reads_old_bitmaps: bool | None
    ) -> BinaryAttributes:
        input_file = decoded.input_file
        release = self._options.release or runtime.infer_release(
            decoded.opened.file.container,
            contents.data and contents.data.section,
            reads_old_bitmaps,
        )
        is_probe = not input_file.is_explicit and is_compiler_probe(input_file.path, contents)
        return BinaryAttributes(
            is_explicit=input_file.is_explicit,
            skipped=decoded.opened.skipped,
            is_build_tool=input_file.is_build_tool or is_probe,
            release=release,
            has_old_profile=bool(reads_old_bitmaps),
            has_program_header=input_file.has_program_header,
        )

    def _make_build(
        self,
        record_table: RecordTable,
        profiles: LoadedProfiles,
        binaries: list[Binary],
        sources: Sources,
    ) -> Build:
        """Search for shared libraries and uninstrumented code, and return the complete build."""
        options, workers, runs = self._options, self._workers, profiles.runs
        libraries = [] if options.committed else find_libraries(binaries, workers)
        return Build(
            inputs=[*self._inputs[file] for file in self._input_files],
            options=options,
            record_table=record_table,
            data_table=profiles.data_table,
            stored_runs=runs,
            sources=sources,
            source_code=read_source_code(record_table, sources, binaries) if runs else {},
            libraries=libraries,
            directories=self._discovery.directories,
            unexpected_files=self._discovery.unexpected_files,
            modification_times={file.path: file.modification_time for file in self._input_files},
            unmapped=find_unmapped_code(
                record_table, sources, binaries, libraries, options, workers
            ),
            skipped_checks=self._skipped_checks,
            loaded_artifacts=replace(
                self._artifacts,
                local_digests=read_local_digests(self._artifacts.artifacts, sources),
            ),
            run_directories=self._discovery.run_directories,
        )
