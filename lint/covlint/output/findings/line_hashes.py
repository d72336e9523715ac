"""`primaryLocationLineHash`, by which GitHub code scanning tracks an alert across commits."""

import re
from collections import Counter

import numpy as np

WINDOW_SIZE, MULTIPLIER, END_OF_FILE = 100, 37, "\uffff"


def compute_line_hashes(contents: bytes) -> list[str]:
    """Return the hash of each line of `contents`, as github/codeql-action computes it.

    It is a 64-bit polynomial hash of `WINDOW_SIZE` UTF-16 code units from the start of the line,
    without spaces and tabs. A suffix numbers the lines that have the same hash.
    """
    text = re.sub(r"\r\n?", "\n", contents.decode("utf-8", "replace"))
    text = re.sub(r"[ \t]+", "", text) + END_OF_FILE + "\0" * WINDOW_SIZE
    code_units = np.frombuffer(text.encode("utf-16-le"), "<u2")
    line_offsets = np.append(0, np.flatnonzero(code_units == ord("\n")) + 1)
    hashes = np.zeros(len(line_offsets), np.uint64)
    for index in range(WINDOW_SIZE):
        hashes *= MULTIPLIER
        hashes += code_units[line_offsets + index]
    occurrence_counts: Counter[int] = Counter()
    line_hashes = []
    for value in hashes.tolist():
        occurrence_counts[value] += 1
        line_hashes.append(f"{value:x}:{occurrence_counts[value]}")
    return line_hashes
