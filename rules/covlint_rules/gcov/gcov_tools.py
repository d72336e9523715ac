"""gcov tool compatibility. The tools are gcov, llvm-cov, gcovr and lcov."""

from collections import defaultdict
from collections.abc import Iterator

from covlint.model import Build, FunctionId, GcovData, GcovFile, GcovHeader, SourcePosition
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    make_unchecked_outcome,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
    predict_rejection,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import format_count

OWN_GCOV_FIX = "use the gcov of that compiler, and check these files without --llvm"


@define_rule("unknown-gcov-version", make_unchecked_outcome())
def check_unknown_gcov_version(file: GcovFile) -> Iterator[Violation]:
    """A gcov file has a version that covlint does not support, so it is not checked."""
    if file.header and not file.header.is_known:
        message = f"has gcov version {file.header.version_text}, which covlint does not support"
        yield Violation(
            message=message,
            location=file.get_location(),
            fix="update covlint, or omit the file with --exclude",
        )


@define_rule(
    "unreadable-gcov-notes",
    predict_rejection("Invalid .gcno File!", "llvm-cov gcov will skip the file, and exit 0"),
    other_messages=("Unexpected version",),
    properties=RuleProperty.INTACT_FILE,
)
def check_unreadable_gcov_notes(
    file: GcovFile, header: GcovHeader, release: Release
) -> Iterator[Violation]:
    """The `llvm-cov gcov` of the release that `--llvm` names cannot read these notes.

    No release reads the notes of gcc 12 and later. LLVM 9 and 10 read only their own, and 11
    gives wrong counts for those of later releases.
    """
    if not release.is_explicit or file.is_data:
        return
    fix = OWN_GCOV_FIX
    if file.is_from_clang:
        fix = "use the llvm-cov of that compiler, and pass its release to --llvm"
    if header.version > release.formats.gcov:
        yield Violation(
            message=f"comes from {header.producer}, which LLVM {release.number} cannot read",
            location=file.get_location(4),
            fix=fix,
        )
    elif file.has_uncounted_arcs and not release.has_behaviour(releases.SOLVES_UNCOUNTED_ARCS):
        message = f"has arcs without counters, which LLVM {release.number} cannot solve"
        yield Violation(
            message=message,
            location=file.get_location(),
            fix=fix,
            outcome=predict_count_loss("llvm-cov gcov will print wrong counts"),
        )


@define_rule(
    "unreadable-gcov-data",
    predict_count_loss(
        "llvm-cov gcov will show the functions after it as not executed", "Invalid .gcda File!"
    ),
    other_messages=("GCOV_TAG_COUNTER_ARCS mismatch",),
)
def check_unreadable_gcov_data(
    file: GcovFile, header: GcovHeader, data: GcovData, release: Release
) -> Iterator[Violation]:
    """`llvm-cov gcov` stops at a function that was not executed, in data from gcc 11.

    gcc 11 omits the counts of such a function, in an encoding that llvm-cov does not support. This
    is reported only with `--llvm`.
    """
    can_read_notes = release.is_explicit and header.version <= release.formats.gcov
    if can_read_notes and any(function.size and not function.counts for function in data.functions):
        yield Violation(
            message=f"has an unexecuted function, which LLVM {release.number} cannot read in "
            f"data from {header.producer}",
            location=file.get_location(),
            fix=OWN_GCOV_FIX,
        )


@define_rule(
    "mixed-gcov-versions",
    predict_misreport("no single gcov reads them all: it will warn, find nothing or crash"),
    other_messages=(
        "version {word}, prefer",
        "Version mismatch - expected",
        "Incompatible GCC/GCOV version",
    ),
)
def check_mixed_gcov_versions(build: Build) -> Iterator[Violation]:
    """Notes come from different compilers, so no single gcov can read them all.

    Objects are often left over from before a change of compiler. Linked into one program with newer
    ones, they never write their counts. llvm-cov reads the notes of every clang and of gcc up to
    10, so a mix with clang is valid for llvm-cov.

    If all notes have one version and gcov still prefers another, run the gcov that came with the
    compiler: `lcov --gcov-tool`, `gcovr --gcov-executable`. For clang that is `llvm-cov gcov`.
    """
    by_producer: dict[str, list[GcovFile]] = defaultdict(list)
    headers = {}
    for file in build.gcov_files:
        if file.header and file.header.is_known and not file.is_data:
            producer = "clang" if file.is_from_clang else file.header.producer
            by_producer[producer].append(file)
            headers[producer] = file.header
    llvm_cov_reads_all = "clang" in headers and not any(
        header.needs_gnu_gcov for header in headers.values()
    )
    if len(headers) < 2 or llvm_cov_reads_all or build.options.committed:
        return
    majority_producer = max(
        headers, key=lambda name: (len(by_producer[name]), headers[name].version)
    )
    for producer, (first_file, *other_files) in by_producer.items():
        if producer != majority_producer:
            others_text = (
                f", with {format_count(len(other_files), 'other notes file')},"
                if other_files
                else ""
            )
            yield Violation(
                message=f"comes{others_text} from {producer}, but "
                f"{by_producer[majority_producer][0].path} from {majority_producer}",
                location=first_file.get_location(),
                fix="rebuild everything with one compiler, or report on each build separately",
            )


@define_rule(
    "gcov-function-on-two-lines",
    predict_misreport("gcovr will stop with a merge error"),
    other_messages=("Got function {word} on multiple lines", "GcovrMergeAssertionError"),
)
def check_gcov_function_on_two_lines(build: Build) -> Iterator[Violation]:
    """One function starts on different lines of one source in two notes files.

    The source was compiled twice with different macros, or one notes file is from before an edit.
    gcov itself reports both.
    """
    if build.options.committed:
        return
    first_seen: dict[tuple[str, bytes], tuple[int, GcovFile]] = {}
    reported = set()
    for file in build.gcov_files:
        for function in file.notes_functions:
            source = file.sources.get(function.file)
            if function.is_artificial or not (source and source.compiled_path):
                continue
            key = (source.compiled_path, function.name)
            line, other_file = first_seen.setdefault(key, (function.line, file))
            if line != function.line and key not in reported:
                reported.add(key)
                yield Violation(
                    message=f"starts on line {function.line} in {file.path}, but on line {line} in "
                    f"{other_file.path}",
                    location=file.get_location(),
                    function=FunctionId(0, function.name),
                    position=SourcePosition(source.compiled_path, function.line),
                    cause="the source was compiled with different macros; or, if it has only one "
                    "definition, one of the notes files is from before an edit",
                    fix="build the outdated one again; if both are current, pass "
                    "`--merge-mode-functions=separate` to gcovr, and "
                    "`--ignore gcov-function-on-two-lines` to covlint",
                )


@define_rule(
    "gcov-function-with-two-ends",
    predict_no_impact("gcov's counts are correct, but lcov 2 may fail on this"),
    other_messages=("mismatched end line for",),
)
def check_gcov_function_with_two_ends(build: Build) -> Iterator[Violation]:
    """Two functions start on one line and end on different ones, which lcov 2 treats as an error.

    Test macros do this, such as googletest's `TEST`: they define a class and open its method. Only
    the first occurrence is shown, since one option of lcov covers them all.
    """
    if build.options.committed:
        return
    for file in build.gcov_files:
        ends: dict[tuple[str, int], int] = {}
        for function in file.notes_functions:
            if function.is_artificial or not function.end_line or function.file not in file.sources:
                continue
            end = ends.setdefault((function.file, function.line), function.end_line)
            if end != function.end_line:
                yield Violation(
                    message=f"ends on line {function.end_line}, but another that starts on "
                    f"line {function.line} ends on line {end}",
                    location=file.get_location(),
                    function=FunctionId(0, function.name),
                    position=SourcePosition(
                        file.sources[function.file].compiled_path or function.file, function.line
                    ),
                    fix="pass `--ignore-errors inconsistent,mismatch` to lcov",
                )
                return
