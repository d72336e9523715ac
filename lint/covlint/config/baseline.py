"""Baselines: lists of accepted findings, with keys that are stable across rebuilds."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from covlint.model.enums import Severity
from covlint.model.options import OPTION_LABEL
from covlint.support import limits
from covlint.support.errors import CovlintError, describe_error
from covlint.support.files import read_text
from covlint.support.globs import make_relative_path
from covlint.toolchain.cargo import BUILD_HASH
from covlint.toolchain.short_names import RUST_HASH
lazy from covlint.engine.finding import Finding

VERSION = 2
# Names that cargo and rustc change with the flags, or in each clean build.
CARGO_HASH = re.compile(rf"-{BUILD_HASH}(\.[\w.-]+(?=\.rcgu\.o$))?(?![0-9a-z])")
CARGO_DIRECTORY = re.compile(
    r"(?<=incremental/)[^/]+/s-[0-9a-z-]+/[^/]+"
    rf"|(?<![^/])(?:{BUILD_HASH}|rustdoctest[0-9A-Za-z]{{6}})(?=/)"
)
# Pids, signatures and build ids, in the names of profiles.
RUN_NUMBERS = re.compile(r"[0-9a-f]{16,}|\d+")


class BaselineKey(NamedTuple):
    rule: str
    artifact: str
    file: str = ""
    subject: str = ""  # a function, the hash of one with no name, or a pattern
    identity: str = ""  # the program that wrote a profile, whose file name does not identify it
    severity: str = ""

    @property
    def description(self) -> str:
        return f"{self.rule} in {self.artifact}" + (f" for {self.subject}" if self.subject else "")


# The fields of an entry, by baseline version.
FIELDS = frozendict({1: ("rule", "artifact", "file", "subject"), 2: BaselineKey._fields})
# Finding severity -> severities of the entries that accept it, best first. Notes have no entries.
ACCEPTING_SEVERITIES = frozendict(
    {
        Severity.ERROR: (Severity.ERROR,),
        Severity.WARNING: (Severity.WARNING, Severity.ERROR),
    }
)


class Baseline:
    """Each entry accepts as many findings as its count."""

    def __init__(self, version: int, counts: Counter[BaselineKey], root: str) -> None:
        self._version, self._remaining_counts, self._root = version, counts, root
        self._rule_artifact_pairs = {(key.rule, key.artifact) for key in counts}

    def has_artifact_entry(self, finding: Finding) -> bool:
        """Return whether an entry has the rule and the artifact of `finding`."""
        artifact = _normalize_artifact(finding.path, finding.member, self._root)
        return (finding.rule, artifact) in self._rule_artifact_pairs

    def consume_entry(self, finding: Finding) -> bool:
        """Decrement the count of an entry that accepts `finding`. Return False if there is none."""
        for key in self._iterate_keys(finding):
            if self._remaining_counts[key] > 0:
                self._remaining_counts[key] -= 1
                return True
        return self._version == 1 and self._consume_function_entries(finding)

    def _consume_function_entries(self, finding: Finding) -> bool:
        """Consume the per-function entries that version 1 stored for a debug file's finding."""
        if finding.rule != "unnamed-function" or finding.name_hash or finding.file:
            return False
        artifact = _normalize_artifact(finding.path, finding.member, self._root)
        keys = [
            key
            for key in +self._remaining_counts
            if (key.rule, key.artifact) == (finding.rule, artifact)
        ]
        for key in keys:
            del self._remaining_counts[key]
        return bool(keys)

    def get_unused_keys(self) -> list[BaselineKey]:
        return list(+self._remaining_counts)

    def _iterate_keys(self, finding: Finding) -> Iterator[BaselineKey]:
        """Yield the keys of the entries that would accept `finding`, best first."""
        if finding.severity is Severity.NOTE:
            return
        if self._version == 1:
            keys = [_make_version_1_key(finding, self._root)]
        else:
            key = make_baseline_key(finding, self._root)
            keys = [
                key._replace(severity=severity)
                for severity in ACCEPTING_SEVERITIES[finding.severity]
            ]
        yield from keys
        # The name may have been missing when the baseline was written, and be recovered now.
        if finding.function and finding.name_hash:
            yield from (
                key._replace(subject=_format_unnamed_subject(finding.name_hash, key.file))
                for key in keys
            )


def _strip_cargo_hashes(path: str) -> str:
    return CARGO_HASH.sub("", CARGO_DIRECTORY.sub("*", path))


@lru_cache(maxsize=1024)
def _normalize_artifact(path: str, member: str | None, root: str) -> str:
    """Return `path` relative to `root`, without the parts that change between builds or runs."""
    if path == OPTION_LABEL:
        return path
    directory, slash, name = make_relative_path(path, root).rpartition("/")
    if name.endswith(".profraw"):
        name = RUN_NUMBERS.sub("*", name)
        directory = re.sub(r"(?<![^/])\d+(?![^/])", "*", directory)
    artifact = _strip_cargo_hashes(directory + slash + name)
    return f"{artifact}({CARGO_HASH.sub('', member)})" if member else artifact


@lru_cache(maxsize=1024)
def _normalize_source(file: str, root: str) -> str:
    """Return `file` relative to `root`.

    Outside it the path varies by machine: use the base name.
    """
    relative_path = (
        make_relative_path(file, root) if os.path.isabs(file) else file.replace("\\", "/")
    )
    is_outside = relative_path.startswith("../") or os.path.isabs(relative_path)
    return _strip_cargo_hashes(relative_path.rpartition("/")[2] if is_outside else relative_path)


def make_baseline_key(finding: Finding, root: str) -> BaselineKey:
    key = _make_version_1_key(finding, root)._replace(severity=finding.severity)
    if not finding.identity:
        return key
    return key._replace(
        subject=key.subject if finding.function else "",
        identity=_strip_cargo_hashes(RUST_HASH.sub("", finding.identity)),
    )


def _format_unnamed_subject(name_hash: int, file: str) -> str:
    """Return the subject for a function with no name; empty in Rust, whose hashes vary by flags.

    Existing baselines contain this text, so it must not follow the wording of messages.
    """
    return "" if file.endswith(".rs") else f"the function with name hash {name_hash:#018x}"


def _make_version_1_key(finding: Finding, root: str) -> BaselineKey:
    file = (
        _normalize_source(finding.file, root)
        if finding.file and finding.file != finding.path
        else ""
    )
    if function := finding.function:
        subject = RUST_HASH.sub("", function)
    elif finding.name_hash:
        subject = _format_unnamed_subject(finding.name_hash, file)
    elif (subject := finding.subject) == finding.label:
        subject = ""
    return BaselineKey(
        finding.rule,
        _normalize_artifact(finding.path, finding.member, root),
        file,
        _normalize_whitespace(subject),
    )


def _normalize_whitespace(subject: str) -> str:
    """Collapse whitespace: an entry that was pasted from a web page may have other space types."""
    return " ".join(subject.split())


def _get_baseline_directory(path: str) -> str:
    return os.path.dirname(os.path.abspath(path))


def render_baseline(findings: Iterable[Finding], path: str) -> str:
    """Return the JSON text of a baseline at `path` that accepts `findings`, except notes."""
    root = _get_baseline_directory(path)
    counts = Counter(
        make_baseline_key(part, root)
        for finding in findings
        if finding.severity is not Severity.NOTE
        for part in (finding, *finding.others)
    )
    entries = [
        {**{field: value for field, value in key._asdict().items() if value}, "count": counts[key]}
        for key in sorted(counts)
    ]
    text = json.dumps({"version": VERSION, "entries": entries}, indent=2) + "\n"
    if len(text) > limits.MAX_TEXT_FILE_BYTES:
        raise CovlintError(
            f"{path}: baseline size {len(text) // limits.MIB} MiB would be over the limit of "
            f"{limits.MAX_TEXT_FILE_BYTES // limits.MIB} MiB; accept the most frequent findings "
            "with a suppression instead"
        )
    return text


def read_baseline(path: str) -> Baseline:
    try:
        document = json.loads(read_text(path).encode(), object_pairs_hook=_reject_duplicate_keys)
        if not isinstance(document, dict) or not isinstance(document.get("entries"), list):
            raise CovlintError("it is not a baseline: it has no list of `entries`")
        version = document.get("version")
        if type(version) is not int or version not in FIELDS:
            raise CovlintError(f"its version is {version!r}; this covlint reads 1 to {VERSION}")
        counts: Counter[BaselineKey] = Counter()
        for number, entry in enumerate(document["entries"], 1):
            if entry_error := _find_entry_error(entry, version):
                raise CovlintError(f"entry {number} {entry_error}")
            count = entry.pop("count", 1)
            key = BaselineKey(**entry)
            artifact = CARGO_DIRECTORY.sub("*", key.artifact)  # version 1 stored these
            counts[key._replace(artifact=artifact, subject=_normalize_whitespace(key.subject))] += (
                count
            )
        return Baseline(version, counts, _get_baseline_directory(path))
    except UnicodeError:
        raise CovlintError(f"{path}: it is not valid UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise CovlintError(f"{path}: it is not valid JSON: {error}") from None
    except (OSError, CovlintError) as error:
        raise CovlintError(f"{path}: {describe_error(error)}") from None


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise on a duplicate key, as a badly resolved merge can leave."""
    if len(fields := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise CovlintError(f"one object has the key `{name}` twice")
    return fields


def _find_entry_error(entry: Any, version: int) -> str | None:
    """Return why `entry` is invalid in a baseline of `version`, or None if it is valid."""
    if not isinstance(entry, dict):
        return "is not an object"
    for name, value in entry.items():
        if name == "count":
            if type(value) is not int or value < 1:
                return f"has the `count` {value!r}, not a whole number from 1"
        elif name not in FIELDS[version]:
            return f"has the unknown key `{name}`"
        elif not isinstance(value, str):
            return f"has the `{name}` {value!r}, not a string"
    if not (entry.get("rule") and entry.get("artifact")):
        return "needs a `rule` and an `artifact`"
    if "severity" in FIELDS[version] and entry.get("severity") not in ACCEPTING_SEVERITIES:
        return "needs the `severity` `error` or `warning`"
    return None
