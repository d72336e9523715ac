"""The possible causes of a missing profile, ordered by the evidence in the inputs."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from covlint.model import Binary, Build, PatternOrigin, PatternUse, RuntimeFunction
from covlint.model.ownership import get_base_name
from covlint_rules._write_messages import format_continuous_fix, format_position

EXCLUDE_FIX = "omit it from llvm-cov's inputs, and from covlint's with --exclude"
# After a root, a drive letter, `%t` or `~`, the working directory does not matter.
_ABSOLUTE_PATTERN = re.compile(r"[/\\~]|[A-Za-z]:|%t")


class Advice(NamedTuple):
    """A possible cause, and how to confirm or fix it."""

    cause: str
    fix: str


def _is_relative_pattern(use: PatternUse) -> bool:
    # cargo's configuration makes a value absolute with `relative = true`.
    is_cargo_config = use.location.path.endswith(".toml")
    return not (use.directory or is_cargo_config or _ABSOLUTE_PATTERN.match(use.text))


def is_go_program(binary: Binary) -> bool:
    return bool(binary.container and binary.container.has_go_runtime) and not binary.is_library


def _advise_on_go_host(host: Binary, module: Binary) -> Advice:
    subject = "it" if host is module else f"{host.label}, which loads it,"
    return Advice(
        cause=f"{subject} is a Go program, and Go exits without running C exit handlers",
        fix=format_continuous_fix([module]),
    )


class MissingProfileCauses:
    def __init__(self, build: Build) -> None:
        self._build = build

    @cached_property
    def _dependents(self) -> dict[str, list[Binary]]:
        """By the base name of a library, the inputs that need it, with or without a mapping."""
        dependents = defaultdict(list)
        for binary in self._build.inputs:
            if isinstance(binary, Binary) and binary.container and not binary.is_build_tool:
                for name in binary.container.needed_libraries:
                    dependents[get_base_name(name)].append(binary)
        return dependents

    def find_hosts(self, library: Binary) -> list[Binary]:
        """Return the programs among the inputs that need `library`, also indirectly."""
        pending, visited = [library], {library}
        for binary in pending:
            soname = binary.container.soname if binary.container else ""
            for name in dict.fromkeys(map(get_base_name, (binary.path, soname))):
                dependents = [
                    item for item in self._dependents.get(name, ()) if item not in visited
                ]
                visited.update(dependents)
                pending += dependents
        return [binary for binary in pending if not binary.is_library]

    @cached_property
    def _crash_evidence(self) -> str:
        """A remark that suggests a crash, or ""."""
        if any(run.record.failures for run in self._build.run_directories):
            return " (the test command failed)"
        empty = (profile for profile in self._build.raw_profiles if not profile.size)
        return next((f" ({profile.label} is empty)" for profile in empty), "")

    @cached_property
    def _relative_pattern_advice(self) -> list[Advice]:
        for use in filter(_is_relative_pattern, self._build.pattern_uses):
            if use.origin is not PatternOrigin.BINARY:
                source = format_position(use.position) if use.position else use.location.path
                is_shell = use.position is None or use.location.path.endswith((".sh", ".bash"))
                example = f", such as `$PWD/{os.path.normpath(use.text)}`" if is_shell else ""
                cause = f"it ran in another directory, and the pattern in {source} is relative"
                return [Advice(cause=cause, fix=f"use an absolute pattern{example}")]
        return []

    def _list_program_advice(self, program: Binary) -> list[Advice]:
        if is_go_program(program):
            return [_advise_on_go_host(program, program)]
        crash = Advice(
            cause=f"it crashed, was killed, or ended with _exit or exec{self._crash_evidence}",
            fix="check the test log for a crash or a timeout (to keep such counts, "
            f"{format_continuous_fix([program])})",
        )
        not_run = Advice(cause="no test ran it", fix=f"if no test should run it, {EXCLUDE_FIX}")
        other_location = self._relative_pattern_advice or [
            Advice(
                cause="it wrote its profile elsewhere",
                fix="search for `*.profraw` outside the inputs, which results from a relative "
                "pattern or a cleared environment",
            )
        ]
        if self._crash_evidence:
            return [crash, not_run, *other_location]
        if self._relative_pattern_advice:
            return [*other_location, not_run, crash]
        return [not_run, crash, *other_location]

    def iterate_host_advice(self, library: Binary, hosts: list[Binary]) -> Iterator[Advice]:
        """Yield the ways in which one of `hosts` ends without the exit handler of `library`."""
        yield from (_advise_on_go_host(host, library) for host in hosts if is_go_program(host))
        for call in self._build.runtime_calls:
            is_write = call.function is not RuntimeFunction.RESET_COUNTERS
            if is_write and call.execution_count > 0 and not set(hosts).isdisjoint(call.binaries):
                yield Advice(
                    cause=f"{call.function} at {format_position(call.position)} writes only its "
                    "own module, so the library's counts are lost without a normal exit",
                    fix=f"end it with exit, link the library statically, or "
                    f"{format_continuous_fix([library])}",
                )

    def _list_library_advice(self, library: Binary) -> list[Advice]:
        hosts = self.find_hosts(library)
        advice = list(self.iterate_host_advice(library, hosts))[:1]
        profiled = [host for host in hosts if host in self._build.selection.profiled_binaries]
        other_copy = Advice(
            cause=f"{profiled[0].label if profiled else 'a test'} loaded another copy of it",
            fix="check with ldd or otool -L that a test loads this copy and not an installed one",
        )
        if profiled:  # a normal exit writes all modules of a process
            return [*advice, other_copy]
        not_loaded = Advice(
            cause="no test loaded it", fix=f"if no test should load it, {EXCLUDE_FIX}"
        )
        crash = Advice(
            cause="its host crashed, was killed, or skipped the exit handlers, as _exit and Go "
            f"programs do{self._crash_evidence}",
            fix="check the test log for a crash or a timeout (to keep such counts, "
            f"{format_continuous_fix([library])})",
        )
        if advice:
            return [*advice, not_loaded]
        ordered = [crash, not_loaded] if self._crash_evidence else [not_loaded, crash]
        return [*ordered, other_copy, *self._relative_pattern_advice]

    def explain_binary(self, binary: Binary) -> Advice:
        """Return the causes why `binary` wrote no profile, and their fixes in the same order."""
        list_advice = self._list_library_advice if binary.is_library else self._list_program_advice
        causes, fixes = zip(*list_advice(binary), strict=True)
        if len(causes) == 1:
            return Advice(cause=causes[0], fix=fixes[0])
        return Advice(cause=_join_numbered(causes, "; or "), fix=_join_numbered(fixes, "; "))


def _join_numbered(items: tuple[str, ...], separator: str) -> str:
    return separator.join(f"({number}) {item}" for number, item in enumerate(items, 1))
