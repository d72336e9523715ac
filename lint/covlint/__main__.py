"""The `covlint` command: process-wide settings that the Python API must not change."""

import gc
import os
import sys
from contextlib import suppress

from covlint.support.environment import set_private_default
from covlint.support.memory import raise_mmap_threshold
lazy from covlint.cli.app import run_cli


def main() -> None:
    sys.set_lazy_imports("all")  # typer and pyelftools import many modules that are never used
    set_private_default("OPENBLAS_NUM_THREADS", "1")  # its threads only slow the start-up
    # On virtual machines, as in CI, allocating a huge page takes longer than it saves.
    set_private_default("NUMPY_MADVISE_HUGEPAGE", "0")
    gc.disable()  # nearly all allocations live until the process exits
    raise_mmap_threshold()
    try:
        run_cli()
    except SystemExit as exit_request:
        if not isinstance(exit_request.code, int):
            raise
        # All files are closed and all workers have exited, so skip the interpreter's finalization.
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):  # the writer has reported the error already
                stream.flush()
        os._exit(exit_request.code)


if __name__ == "__main__":
    main()
