"""Demangle C++, Rust and Swift function names.

Back-references can expand a 300-byte name to gigabytes, and the demangler is recursive native code.
A name that could exhaust memory or the stack is demangled in a subprocess with a memory limit.
"""

import atexit
import os
import sys
import threading
from contextlib import suppress
from functools import cache, lru_cache
lazy from subprocess import DEVNULL, PIPE, Popen

lazy import pydemumble

from covlint.support import limits
from covlint.support.escaping import decode_text
from covlint.toolchain.function_names import get_file_prefix

# In these manglings every back-reference ends with an underscore.
_COUNTABLE_PREFIXES = (b"_Z", b"__Z", b"_R")
_MANGLED_PREFIXES = (*_COUNTABLE_PREFIXES, b"?", b"$s", b"$S", b"_$s", b"_T0")
# Limits for demangling in this process. The last applies if the references may exceed the first.
SAFE_REFERENCES = 20
SAFE_LENGTH = 2048
SAFE_LENGTH_IF_UNCOUNTABLE = 100
MAX_SERVER_FAILURES = 3
_SERVER_SCRIPT = f"""\
import sys, pydemumble
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (128 << 20, 128 << 20))
for name in sys.stdin.buffer:
    demangled = pydemumble.demangle(name.decode().strip())[:{limits.MAX_DEMANGLED_BYTES + 1}]
    sys.stdout.buffer.write(demangled.encode().replace(b"\\n", b" ") + b"\\n")
    sys.stdout.buffer.flush()
"""


class _DemanglingServer:
    def __init__(self) -> None:
        self._lock, self._failure_count = threading.Lock(), 0
        self._start_process()
        atexit.register(self._stop_process)

    def _start_process(self) -> None:
        self._process = Popen(
            [sys.executable, "-P", "-c", _SERVER_SCRIPT], stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )

    def _stop_process(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            pass

    def request_demangling(self, name: bytes) -> str:
        """Return the demangled `name`, or "" if the subprocess fails or has failed too often."""
        with self._lock:
            requests, responses, demangled = self._process.stdin, self._process.stdout, b""
            if self._failure_count >= MAX_SERVER_FAILURES or not requests or not responses:
                return ""
            with suppress(OSError):
                requests.write(name + b"\n")
                requests.flush()
                demangled = responses.readline()
            if not demangled:
                self._failure_count += 1
                self._stop_process()
                self._start_process()
            return decode_text(demangled.rstrip())


@cache
def _get_server(process_id: int) -> _DemanglingServer:
    """Return the server for `process_id`: a forked worker must not share its parent's pipes."""
    return _DemanglingServer()


@lru_cache(maxsize=16)  # a finding demangles the same name several times in a row
def demangle_name(encoded_name: bytes) -> str:
    """Return the demangled `encoded_name`, without its file prefix.

    A name that is not mangled, or whose result exceeds `MAX_DEMANGLED_BYTES`, is only decoded.
    """
    prefix = None if encoded_name.startswith(_MANGLED_PREFIXES) else get_file_prefix(encoded_name)
    name = encoded_name[len(prefix) + 1 :] if prefix else encoded_name
    if not (name.startswith(_MANGLED_PREFIXES) and name.isascii() and name.decode().isprintable()):
        return decode_text(name)
    has_few_references = (
        name.startswith(_COUNTABLE_PREFIXES) and name.count(b"_") <= SAFE_REFERENCES
    )
    if len(name) <= (SAFE_LENGTH if has_few_references else SAFE_LENGTH_IF_UNCOUNTABLE):
        try:
            demangled = str(pydemumble.demangle(name.decode()))
        except UnicodeError:  # Rust and Swift can encode arbitrary bytes
            demangled = ""
    else:
        demangled = _get_server(os.getpid()).request_demangling(name)
    return demangled if 0 < len(demangled) <= limits.MAX_DEMANGLED_BYTES else decode_text(name)
