"""Answer one query about a file, a line or a function."""

from covlint.commands import pipeline
from covlint.commands.why.file_answers import FileExplainer
from covlint.commands.why.function_answers import FunctionSearch
from covlint.commands.why.lookup import (
    SourceQuery,
    find_named_file,
    make_unknown_query_error,
    search_working_directory,
)
from covlint.commands.why.results import Answer
from covlint.config.merge_command import format_merge_command
from covlint.config.settings import Settings
from covlint.model import Build
from covlint.source.excerpts import has_source_suffix
from covlint.support.errors import CovlintError
from covlint.support.progress import Phase, ProgressCallback, Step, ignore_progress


def explain_query(
    query: SourceQuery,
    settings: Settings,
    jobs: int,
    progress: ProgressCallback = ignore_progress,
) -> Answer:
    """Return the counts of the file, line or function that `query` names, with their reasons."""
    if query.line is not None and query.line < 1:
        raise CovlintError(f"{query.file}:{query.line}: lines are numbered from 1")
    loaded = pipeline.load_inputs(settings, jobs, progress)
    build, failures = loaded.build, loaded.failures + loaded.build.artifacts.list_failures()
    if not build.binaries:
        hint = "gcov files are not enough" if build.gcov_files else "pass the build directory"
        raise CovlintError(
            str(failures[0]) if failures else f"no input has a coverage mapping; {hint}"
        )
    progress(Step(Phase.CHECKING))
    answer = _resolve_and_explain(build, query, format_merge_command(settings))
    return answer._replace(failures=failures)


def _resolve_and_explain(build: Build, query: SourceQuery, merge_command: str) -> Answer:
    """Answer for a file that the build or `query` names, else a function, else any file below.

    So `main` is the function, although `build/main` exists.
    """
    queried, search = find_named_file(build, query.file), None
    if queried is None and query.line is None and not has_source_suffix(query.file):
        search = FunctionSearch(build, query.file)
        if answer := search.explain_matches(merge_command):
            return answer
    if not (queried := queried or search_working_directory(query.file)):
        similar_names = search.list_similar_names() if search else None
        raise make_unknown_query_error(build, query.file, similar_names)
    explainer = FileExplainer(build, queried, merge_command)
    if query.line:
        return explainer.explain_line(query.line)
    answer = explainer.explain_file()
    if queried.file is None and query.file.isidentifier():
        answer.notes.append(f"this is a file; for a function, ask about `{query.file}()`")
    return answer
