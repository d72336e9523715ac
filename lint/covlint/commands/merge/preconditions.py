"""The conditions under which `covlint merge` may replace its output files."""

import os

from covlint.config.settings import Settings
from covlint.containers.view import View
from covlint.formats.profile.magics import INDEXED_MAGIC
from covlint.model import Build, InputRole
from covlint.model.plan import MERGE_MARK
from covlint.support.errors import CovlintError
from covlint.support.files import read_head
from covlint.support.outputs import Output, is_stream, refuse_to_overwrite


def _is_merged_object(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    view = View.open_file(path)
    return view.read_prefix(4) == b"\x7fELF" and view.find_bytes(b"GNU\0" + MERGE_MARK) >= 0


def check_output_paths(output_paths: list[str], build: Build, settings: Settings) -> None:
    """Raise `CovlintError` unless `output_paths`, the object's and the profile's, may be
    replaced.
    """
    for path in output_paths:
        if os.path.lexists(path) and (is_stream(path) or not os.path.isfile(path)):
            raise CovlintError(f"{path}: it is not a regular file; choose another directory")
    object_path, profile_path = output_paths
    is_earlier_artifact = _is_merged_object(object_path)

    def is_merged_profile(path: str) -> bool:
        # Only the object beside it distinguishes it from the output of llvm-profdata.
        return is_earlier_artifact and read_head(path, len(INDEXED_MAGIC)) == INDEXED_MAGIC

    leftover_paths = {
        input_file.path
        for input_file, role in build.plan.roles.items()
        if role is InputRole.LEFTOVER
    }
    kind = "part of an artifact that merge wrote"
    refuse_to_overwrite(
        [
            Output(object_path, kind, _is_merged_object),
            Output(profile_path, kind, is_merged_profile),
        ],
        [
            *settings.protected_files,
            *build.files_read - (leftover_paths if is_earlier_artifact else set()),
        ],
    )
