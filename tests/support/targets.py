"""A fuzz target with seeds for each parser, used by tests/fuzz.py and by hypothesis."""

import io
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

import covlint
from covlint.commands import pipeline
from covlint.commands.inspect.run import inspect_inputs
from covlint.commands.repair.run import repair_binaries
from covlint.config.finding_filter import FindingFilter
from covlint.config.settings import Settings
from covlint.formats import artifact_metadata
from covlint.formats.writers.elf import write_elf
from covlint.model.inputs.patterns import ProcessInfo, predict_file_names
from covlint.model.plan import MERGE_MARK
from covlint.output import inspect as inspection
from covlint.output.coverage.formats import CoverageFormat, write_coverage
from covlint.output.findings import text
from covlint.output.formats import OutputStyle
from tests.support import craft, parser_targets
from tests.support.loading import load_build
from tests.support.tools import SAMPLES, write_file

STORED_ARTIFACT = SAMPLES.parent / "tests/integration/compatibility/merged-v2"
SEPARATOR = b"\xfe\xfd\xfc"
SCRIPT_NAMES = (
    "a.sh",
    "Makefile",
    "CMakeLists.txt",
    "Dockerfile",
    ".env",
    "a.yml",
    "a.toml",
    "a.bat",
    "a.ps1",
)


DWARF_SECTIONS = tuple(
    f".debug_{name}" for name in ("info", "abbrev", "line", "str", "line_str", "str_offsets")
)
MARKED_SOURCE = b"""\
inline int grade(int score) { // LCOV_EXCL_BR_START
  if (score < 50) return 0; /* GCOVR_EXCL_LINE */
  if (score < 60) return 1; // GRCOV_EXCL_START LCOV_EXCL_BR_STOP
  if (score < 70) return 2; // LCOV_EXCL_START LCOV_EXCL_BR_LINE\r
  if (score < 80) return 3; // LCOV_EXCL_STOP
  return 4; // GRCOV_EXCL_STOP
}
"""
TEXT_PROFILE = b"""\
:fe
main
# Func Hash:
24
# Num Counters:
2
1
0
# Num Bitmap Bytes:
$1
0x3
# Num Value Kinds:
1
0
1
2
parse:7
other:1

parse
25
1
5
"""
REGEX_SEEDS = (
    rb"^/(usr|opt)/.*\.(h|cc?)$",
    rb"third[_-]party/[[:alpha:]]{1,3}[^/]*+",
    rb"(a|b*){2,}",
)


class FuzzTarget(NamedTuple):
    write_files: Callable[[bytes], list[str]] | None  # None if only `run_parser` applies
    load_seeds: Callable[[], list[bytes]]
    repairs: bool = False
    reports: bool = False
    run_parser: Callable[[bytes], None] | None = None  # replaces loading the files


def make_sample_loader(*patterns):
    return lambda: [
        path.read_bytes() for pattern in patterns for path in sorted(SAMPLES.glob(pattern))
    ]


def make_file_writer(name):
    return lambda data: [write_file(name, data)]


def split_input(data, count):
    return (data.split(SEPARATOR, count - 1) + [b""] * count)[:count]


def write_sections(data):
    names, covmap, covfun, records = split_input(data, 4)
    return [
        write_file(
            "app",
            craft.make_binary(
                prf_names=names, covmap=covmap, covfun=covfun, prf_data=records, linked=True
            ),
        )
    ]


def load_section_seeds():
    records = craft.make_data_record("main") + craft.make_data_record("parse", counters=2)
    legacy_unit = craft.make_legacy_unit(
        ["/a.c"],
        [craft.make_function("main", craft.make_mapping([craft.make_code_region()], files=[0]))],
    )
    valid_sections = craft.make_sections()
    return [
        SEPARATOR.join([*valid_sections.values(), records]),
        SEPARATOR.join([valid_sections["prf_names"], legacy_unit, b"", records]),
    ]


def write_mapping(data):
    profile = craft.make_raw_profile([("main", 0x18, [1]), ("parse", 0x18, [3, 5, 1, 0])])
    return [
        write_file("app.o", craft.make_binary_with_mapping(data)),
        write_file("app.profraw", profile),
    ]


def load_mapping_seeds():
    paths = [
        str(SAMPLES / "binary" / name)
        for name in ("ok-mcdc-clang22/gate.o", "ok-rust-generics-async-branch/demo.o")
    ]
    mappings = load_build(paths, Settings().build_options, jobs=0).build.record_table.mappings
    return [mappings.get_encoded_mapping(row) for row in range(len(mappings.starts) - 1)]


def make_profile_writer(name):
    return lambda data: [write_file(name, data), str(SAMPLES / "profile/ok-llvm22/app")]


def write_gcov_pair(data):
    return list(map(write_file, ("a.gcno", "a.gcda"), split_input(data, 2), strict=True))


def load_gcov_seeds():
    return [
        path.with_suffix(".gcno").read_bytes() + SEPARATOR + path.read_bytes()
        for path in sorted(SAMPLES.glob("gcov/ok-*/app.gcda"))
    ]


def write_script(data):
    return [write_file(SCRIPT_NAMES[sum(data[:1]) % len(SCRIPT_NAMES)], data[1:])]


def load_script_seeds():
    lines = (
        b'export LLVM_PROFILE_FILE="a/%p/%h-%12m%c.profraw" # x\n'
        b'cc "-fprofile-instr-generate=%t%b%z"\n'
        b'LLVM_PROFILE_FILE: %m%m\nset(ENV{LLVM_PROFILE_FILE} "a")\nENV LLVM_PROFILE_FILE b\n'
        b"set LLVM_PROFILE_FILE=%%p\n$env:LLVM_PROFILE_FILE = 'c'\n"
    )
    return [bytes([index]) + lines for index in range(len(SCRIPT_NAMES))]


def load_archive_seeds():
    members = {
        "a.o": craft.make_binary(),
        "inner.a": craft.make_archive({"b.o": craft.make_binary(names=["main"])}),
    }
    return [
        craft.make_archive(members),
        craft.make_archive({"a.o": b"", "app": b""}, thin=True),
        *make_sample_loader("binary/*archive*/libx.a")(),
    ]


def write_artifact(data):
    """Write an artifact whose metadata document is `data`. The checksum in its header is valid."""
    header = artifact_metadata.HEADER.pack(
        artifact_metadata.MAGIC, artifact_metadata.VERSION, zlib.crc32(data)
    )
    sections = {f"__llvm_{name}": [contents] for name, contents in craft.make_sections().items()}
    with open("coverage.o", "wb") as file:
        write_elf(file, sections | {artifact_metadata.SECTION_NAME: [header, data]}, MERGE_MARK)
    return ["coverage.o", str(STORED_ARTIFACT / "coverage.profdata")]


def load_artifact_seeds():
    loaded = load_build([str(STORED_ARTIFACT)], Settings().build_options, jobs=0)
    [artifact] = loaded.build.artifacts.objects
    return [artifact_metadata.encode_metadata(artifact.metadata)[artifact_metadata.HEADER.size :]]


def write_tour_header(data):
    """Copy the tour, with `data` as the header that both programs were compiled from."""
    if not os.path.exists("samples/tour"):
        shutil.copytree(SAMPLES / "tour", "samples/tour")
    write_file("samples/tour/grade.h", data)
    return ["samples/tour"]


def load_source_seeds():
    suffixes = (".c", ".cpp", ".h", ".rs", ".swift")
    paths = sorted(path for path in SAMPLES.rglob("*") if path.suffix in suffixes)
    return [path.read_bytes() for path in paths] + [MARKED_SOURCE] * (len(paths) // 4)


def load_dwarf_seeds():
    seeds = []
    for name in ("correlate-debug-info/app.o", "ok-clang23-wide-data/lib.o"):
        with open(SAMPLES / "binary" / name, "rb") as file:
            sections = map(ELFFile(file).get_section_by_name, DWARF_SECTIONS)
            seeds.append(SEPARATOR.join(section.data() if section else b"" for section in sections))
    return seeds


def run_dwarf_reader(data):
    sections = zip(DWARF_SECTIONS, split_input(data, len(DWARF_SECTIONS)), strict=True)
    parser_targets.run_dwarf_reader(write_file("app", craft.make_elf(list(sections), linked=True)))


TARGETS = {
    "mapping": FuzzTarget(write_mapping, load_mapping_seeds, repairs=True, reports=True),
    "sections": FuzzTarget(write_sections, load_section_seeds, repairs=True),
    "elf": FuzzTarget(
        make_file_writer("app"),
        make_sample_loader(
            "binary/omp-*/*o", "binary/ok-big-*/*.o", "binary/co*/app*[op]", "binary/split*/*.debug"
        ),
    ),
    "macho": FuzzTarget(make_file_writer("app"), make_sample_loader("binary/ok-macho-fat/app")),
    "coff": FuzzTarget(
        make_file_writer("app"), make_sample_loader("binary/*/*.exe", "binary/*/*.obj")
    ),
    "wasm": FuzzTarget(
        make_file_writer("app"), make_sample_loader("binary/*/*.wasm", "binary/wasm-rel*/*.o")
    ),
    "archive": FuzzTarget(make_file_writer("app"), load_archive_seeds),
    "profraw": FuzzTarget(
        make_profile_writer("a.profraw"), make_sample_loader("profile/ok-*/raw/*")
    ),
    "profdata": FuzzTarget(
        make_profile_writer("a.profdata"), make_sample_loader("profile/ok-*/*.profdata")
    ),
    "proftext": FuzzTarget(make_profile_writer("a.proftext"), lambda: [TEXT_PROFILE]),
    "artifact": FuzzTarget(write_artifact, load_artifact_seeds, reports=True),
    "gcov": FuzzTarget(write_gcov_pair, load_gcov_seeds),
    "scripts": FuzzTarget(write_script, load_script_seeds),
    "markers": FuzzTarget(
        write_tour_header,
        lambda: [MARKED_SOURCE],
        reports=True,
        run_parser=parser_targets.run_marker_scanner,
    ),
    "source": FuzzTarget(
        write_tour_header,
        load_source_seeds,
        reports=True,
        run_parser=parser_targets.run_source_scanners,
    ),
    "dwarf": FuzzTarget(None, load_dwarf_seeds, run_parser=run_dwarf_reader),
    "regex": FuzzTarget(None, lambda: REGEX_SEEDS, run_parser=parser_targets.run_regex_engine),
}


def assert_no_internal_error(failures):
    assert not [
        failure
        for failure in failures
        if "internal error" in failure.message or "memory" in failure.message
    ]


def write_every_report(paths):
    with suppress(covlint.CovlintError):  # nothing to report
        report = covlint.report(paths, all_sources=True, jobs=0)
        assert_no_internal_error(report.checked.report.failures)
        for output_format in CoverageFormat:
            write_coverage(report, output_format, io.StringIO(), OutputStyle("."))


def run_target(name, data, decode_only=False):
    """Run target `name` on `data`.

    Findings and failures are allowed, but internal errors are not.
    """
    target, settings = TARGETS[name], Settings()
    if target.run_parser:
        target.run_parser(data)
        if decode_only or not target.write_files:
            return
    paths = target.write_files(data)
    loaded = load_build(paths, settings.build_options, jobs=0)
    assert_no_internal_error(loaded.failures)
    if decode_only:
        return
    report = pipeline.collect_findings(
        loaded, pipeline.run_rules(loaded.build), settings, FindingFilter(settings)
    )
    text.write_report(report, io.StringIO(), OutputStyle("."))
    build = loaded.build
    inspected = inspect_inputs(build, build.inputs[:1], "", with_bytes=True, jobs=0)
    inspection.write_inspection(inspected.inputs, io.StringIO(), with_summary=True)
    for binary in build.binaries:
        predict_file_names(binary, "%b-%m", ProcessInfo())
    assert_no_internal_error(report.failures + inspected.failures)
    if target.repairs:
        assert_no_internal_error(repair_binaries(paths, "repaired", None, None, jobs=0).failures)
    if target.reports:
        write_every_report(paths)
