"""The exit statuses of all commands."""

from enum import IntEnum


class ExitStatus(IntEnum):
    SUCCESS = 0
    FINDINGS = 1  # a finding reaches the threshold, or counts are lost
    FAILURE = 2  # the command could not do its job
    INTERRUPTED = 130  # 128 + SIGINT
    PIPE_CLOSED = 141  # 128 + SIGPIPE
