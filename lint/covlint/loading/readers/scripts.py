"""Read a script, build file or CI configuration."""

from covlint.formats.scripts import script_contents
from covlint.loading.discovery.kinds import HEAD_SIZE
from covlint.loading.input_file import InputFile
from covlint.support.files import read_head, read_text


def read_script(input_file: InputFile) -> script_contents.ScriptContents:
    syntax = script_contents.detect_syntax(input_file.path, read_head(input_file.path, HEAD_SIZE))
    return script_contents.parse_script(
        read_text(input_file.path, is_script=True), syntax or script_contents.Syntax.SHELL
    )
