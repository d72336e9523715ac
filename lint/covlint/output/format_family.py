"""The output formats of one kind of result, with their overwrite guards and file writers."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import IO

from covlint.commands.output_files import describe_text_output
from covlint.output.style import OutputStyle
from covlint.support.files import read_head
from covlint.support.outputs import Output, Writer, encode_text

HEADER_SIZE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class FormatFamily[Result, Format: StrEnum]:
    """In each method, `output_files` has a format and a path for each file."""

    noun: str  # with its article, as in "a coverage report"
    formats: type[Format]
    headers: Mapping[Format, bytes]  # the pattern that a file of each format starts with
    write_result: Callable[[Result, Format, IO[str], OutputStyle], None]

    def describe_outputs(self, output_files: Iterable[tuple[Format, str]]) -> list[Output]:
        """Return the overwrite guard of each of `output_files`."""
        return [
            describe_text_output(
                path,
                f"{self.noun} in {output_format} format",
                partial(self._has_format, output_format),
            )
            for output_format, path in output_files
        ]

    def _has_format(self, output_format: Format, path: str) -> bool:
        return bool(re.match(self.headers[output_format], read_head(path, HEADER_SIZE), re.DOTALL))

    def make_writers(
        self, result: Result, output_files: Iterable[tuple[Format, str]], style: OutputStyle
    ) -> dict[str, Writer]:
        """Return a writer for each of `output_files`, by path."""
        file_style = style._replace(colour=False, width=None, is_file=True)

        def make_writer(output_format: Format) -> Writer:
            return encode_text(
                lambda out: self.write_result(result, output_format, out, file_style)
            )

        return {path: make_writer(output_format) for output_format, path in output_files}
