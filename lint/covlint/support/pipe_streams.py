"""Send objects through a pipe as a stream of small messages.

`Connection.send` pickles into one buffer, which the receiver then copies twice. For a result of
hundreds of megabytes, that takes more time and memory than the transfer.
"""

import io
import pickle
import sys
from collections.abc import Buffer
from contextlib import suppress
from typing import Any

if sys.platform == "linux":
    import fcntl

MESSAGE_SIZE = 1 << 18  # fits in the CPU cache
PIPE_CAPACITY = 1 << 20  # the default limit of Linux


class _PipeWriter:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def write(self, data: Buffer) -> None:
        view = pickle.PickleBuffer(data).raw()
        for offset in range(0, len(view), MESSAGE_SIZE):
            self._connection.send_bytes(view[offset : offset + MESSAGE_SIZE])


class _PipeReader(io.RawIOBase):
    def __init__(self, connection: Any) -> None:
        self._connection, self._unread = connection, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        if not self._unread:
            self._unread = memoryview(self._connection.recv_bytes())
        size = min(len(target := memoryview(buffer)), len(self._unread))
        target[:size], self._unread = self._unread[:size], self._unread[size:]
        return size


def enlarge_pipe(connection: Any) -> None:
    """Let the pipe hold several messages, so that each takes no round trip between processes."""
    if sys.platform == "linux":
        with suppress(OSError):  # the user's limit on pipe buffers is reached
            fcntl.fcntl(connection.fileno(), fcntl.F_SETPIPE_SZ, PIPE_CAPACITY)


def send_object(connection: Any, value: object) -> None:
    """Pickle `value` to `connection`. After an exception, the connection is unusable."""
    pickle.dump(value, _PipeWriter(connection), pickle.HIGHEST_PROTOCOL)


def receive_object(connection: Any) -> Any:
    """Return the value of a `send_object` call. Raise `EOFError` if the sender has exited."""
    return pickle.load(io.BufferedReader(_PipeReader(connection)))
