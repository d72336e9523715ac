"""Finds the suppressions that match a finding, without testing all of them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath

from covlint.config.values import Suppression
from covlint.support.globs import Globs, is_outside_root, normalize_glob, wrap_in_slashes
from covlint.toolchain.short_names import RUST_HASH, strip_parameters, strip_return_type
lazy from covlint.engine.finding import Finding

MAX_NGRAM_LENGTH = 8
_NAME_WILDCARD = re.compile(r"[*?]")
_PATH_WILDCARD = re.compile(r"[*?]|\[.*\]")


class SuppressionIndex:
    """Indexes each suppression by an n-gram that every name or path which it matches contains.

    A finding is tested only against the suppressions whose n-gram it contains.
    """

    def __init__(
        self, suppressions: Sequence[Suppression], root: str, input_paths: Sequence[str]
    ) -> None:
        self._root = root
        self._input_paths = {PurePath(os.path.abspath(path)) for path in input_paths}
        self._function_scopes = {
            suppression._replace(reason="", function=None)
            for suppression in suppressions
            if suppression.function
        }
        self._compile_glob = lru_cache(maxsize=None)(lambda pattern: Globs([pattern], root))
        self._get_candidates = lru_cache(maxsize=1024)(self._find_candidates)
        # Field name -> n-gram -> suppressions. Each is stored under its rarest, longest n-gram.
        self._index: dict[str, dict[str, list[Suppression]]] = defaultdict(dict)
        keys_by_suppression = {entry: list(self._iterate_keys(entry)) for entry in suppressions}
        key_counts = Counter(key for keys in keys_by_suppression.values() for key in keys)
        for suppression, keys in keys_by_suppression.items():
            field, ngram = min(keys, key=lambda key: (key_counts[key], -len(key[1])))
            self._index[field].setdefault(ngram, []).append(suppression)
        self._ngram_lengths = {
            field: set(map(len, ngrams)) for field, ngrams in self._index.items()
        }

    def has_function_entry(self, finding: Finding) -> bool:
        """Return whether a suppression with a `function` matches `finding` in its other fields."""
        return any(self._matches_finding(scope, finding) for scope in self._function_scopes)

    def find_matches(self, finding: Finding) -> list[Suppression]:
        candidates = {
            suppression
            for field in self._index
            for text in self._get_field_texts(field, finding)
            for suppression in self._get_candidates(field, text)
        }
        return [candidate for candidate in candidates if self._matches_finding(candidate, finding)]

    def _iterate_keys(self, suppression: Suppression) -> Iterator[tuple[str, str]]:
        """Yield (field, n-gram) pairs. Without literal text in a glob, the field is `rule`."""
        literals = [("function", text) for text in _NAME_WILDCARD.split(suppression.function or "")]
        for field, glob in (("artifact", suppression.artifact), ("source", suppression.source)):
            if glob:
                normalized = max(normalize_glob(glob, self._root), key=len).replace("/**/", "*")
                literals += [(field, text) for text in _PATH_WILDCARD.split(normalized)]
        if not any(text for _, text in literals):
            yield "rule", (suppression.rule or "")[:MAX_NGRAM_LENGTH]
        for field, text in literals:
            if text:
                for ngram in _iterate_ngrams(text, min(len(text), MAX_NGRAM_LENGTH)):
                    yield field, ngram

    def _find_candidates(self, field: str, text: str) -> list[Suppression]:
        """Return the suppressions that are indexed in `field` under an n-gram of `text`."""
        by_ngram = self._index[field]
        ngrams = {*_iterate_ngrams(text, length) for length in self._ngram_lengths[field]}
        return [*by_ngram[ngram] for ngram in ngrams if ngram in by_ngram]

    def _get_field_texts(self, field: str, finding: Finding) -> list[str]:
        """Return the strings of `finding` that the suppression field `field` is matched against."""
        if field == "rule":
            return [finding.rule]
        if field == "function":
            return _list_function_names(finding.symbol, finding.function)
        paths = self._list_sources(finding) if field == "source" else _list_artifacts(finding)
        return [wrap_in_slashes(path, self._root) for path in paths]

    def _list_sources(self, finding: Finding) -> list[str]:
        """Return the source path of `finding`, if any. A relative one starts at the root."""
        if finding.file is None:
            return []
        is_input = finding.file == finding.path
        return [finding.path if is_input else os.path.join(self._root, finding.file)]

    def _matches_finding(self, suppression: Suppression, finding: Finding) -> bool:
        return (
            suppression.rule in (None, finding.rule)
            and (not suppression.artifact or self._matches_artifact(suppression.artifact, finding))
            and (not suppression.source or self._matches_source(suppression.source, finding))
            and (not suppression.function or _matches_function(suppression.function, finding))
        )

    def _matches_artifact(self, glob: str, finding: Finding) -> bool:
        """Outside the root, match no directory above the path argument that contains the input."""
        search_root = None
        if self._needs_search_root(glob, finding.path):
            search_root = str(self._find_path_argument(finding))
        return any(
            self._compile_glob(glob).matches_path(path, search_root=search_root)
            for path in _list_artifacts(finding)
        )

    def _matches_source(self, glob: str, finding: Finding) -> bool:
        """Outside the root, match no directory above the project.

        The project is the deepest directory that contains the source and the path argument.
        """
        for source in self._list_sources(finding):
            search_root = None
            if self._needs_search_root(glob, source):
                argument, path = (
                    self._find_path_argument(finding),
                    PurePath(os.path.abspath(source)),
                )
                common_paths = filter(path.is_relative_to, (argument, *argument.parents))
                search_root = str(next(common_paths, path.anchor))
            if self._compile_glob(glob).matches_path(source, search_root=search_root):
                return True
        return False

    def _needs_search_root(self, glob: str, path: str) -> bool:
        """Return whether `path` is outside the root, and `glob` does not leave the root."""
        return is_outside_root(path, self._root) and not is_outside_root(
            os.path.join(self._root, glob.replace("\\", "/")), self._root
        )

    def _find_path_argument(self, finding: Finding) -> PurePath:
        """Return the outermost input directory above the input of `finding`, or else that input."""
        path = PurePath(os.path.abspath(finding.path))
        return next(filter(self._input_paths.__contains__, reversed(path.parents)), path)


def _iterate_ngrams(text: str, length: int) -> Iterator[str]:
    return (text[start : start + length] for start in range(len(text) - length + 1))


def _list_artifacts(finding: Finding) -> list[str]:
    return [finding.path, finding.label] if finding.member else [finding.path]


@lru_cache(maxsize=16)
def _list_function_names(symbol: str | None, demangled: str | None) -> list[str]:
    """Return every spelling of the function that a suppression may use."""
    if not symbol or not demangled:
        return []
    signatures = {demangled, RUST_HASH.sub("", demangled), strip_return_type(demangled)}
    enclosing_function = demangled.partition("(")[0]  # of a lambda, or of a local class
    names = {symbol, enclosing_function, *signatures, *map(strip_parameters, signatures)}
    return list(filter(None, names))


def _matches_function(glob: str, finding: Finding) -> bool:
    names = _list_function_names(finding.symbol, finding.function)
    escaped_glob = glob.replace("[", "[[]")  # C++ and Rust names contain brackets
    return glob in names or any(fnmatchcase(name, escaped_glob) for name in names)
