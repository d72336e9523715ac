"""The entry point of loading: from discovered input files to a `Build`."""

from collections.abc import Sequence
from typing import NamedTuple

from covlint.containers.view import MMAP_THRESHOLD
from covlint.loading.discovery.search import Discovery
from covlint.loading.input_file import FileKind, InputFile
from covlint.loading.readers.objects import start_reading_objects
from covlint.model.options import BuildOptions
from covlint.support.errors import Failure
from covlint.support.progress import ProgressCallback, ignore_progress
from covlint.support.workers import WorkerPool
lazy from covlint.loading.loader import Loader
lazy from covlint.loading.readers.raw import start_reading_raw_profiles
lazy from covlint.model.build import Build

DOMINANT_SHARE = 0.95  # of the total size of the inputs


class LoadedBuild(NamedTuple):
    # Quoted, so that the import of `Build` stays lazy.
    build: "Build"  # noqa: UP037
    failures: list[Failure]  # of discovery and of loading
    other_files: int  # the number of skipped files of a kind that covlint does not read


def _needs_workers(input_files: list[InputFile]) -> bool:
    """Return whether the input is large, or could crash the process in lief or through mmap."""
    total_size = sum(file.size for file in input_files)
    return total_size >= MMAP_THRESHOLD or any(
        file.kind is FileKind.OTHER_BINARY for file in input_files
    )


def _is_mostly_raw_profiles(input_files: list[InputFile]) -> bool:
    raw_size = sum(file.size for file in input_files if file.kind is FileKind.RAW)
    return raw_size > DOMINANT_SHARE * sum(file.size for file in input_files)


def load_inputs(
    discovery: Discovery,
    options: BuildOptions,
    jobs: int,
    progress: ProgressCallback = ignore_progress,
    later_packages: Sequence[str] = (),
) -> LoadedBuild:
    """Read the files of `discovery` and their sources, in at most `jobs` worker processes.

    `later_packages` are those of the next stages. They are imported while the workers read.
    """
    input_files = discovery.input_files
    with WorkerPool(jobs if _needs_workers(input_files) else 0, progress) as workers:
        pending_objects = start_reading_objects(input_files, options.arch, workers)
        pending_raw = None
        if _is_mostly_raw_profiles(input_files):
            # Decoding the binaries' names again costs less than waiting for them.
            pending_raw = start_reading_raw_profiles(input_files, {}, workers)
        # `Loader` is imported here, after submitting the batches, to overlap with their decoding.
        loader = Loader(discovery, options, workers)
        build = loader.assemble_build(pending_objects, pending_raw, later_packages)
    return LoadedBuild(
        build=build,
        failures=discovery.failures + loader.failures,
        other_files=discovery.other_files,
    )
