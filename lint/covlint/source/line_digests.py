"""Digests that identify a source text and its lines in any checkout, without containing it."""

import codecs
import hashlib
import zlib

import numpy as np

from covlint.formats.artifact_metadata import LINE_DIGEST_DTYPE

TEXT_DIGEST_LENGTH = 32  # in hexadecimal digits


def compute_text_digest(text: bytes) -> str:
    """Return a digest of `text` that ignores its line endings and its byte-order mark."""
    normalized = text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(normalized).hexdigest()[:TEXT_DIGEST_LENGTH]


def compute_md5(text: bytes) -> bytes:
    """Return the digest that DWARF 5 records for the source `text`."""
    return hashlib.md5(text, usedforsecurity=False).digest()


def compute_line_digests(text: bytes) -> bytes:
    """Return the CRC-32 of each line of `text`, without its leading and trailing white space.

    The digest of a blank line is 0.
    """
    lines = text.removeprefix(codecs.BOM_UTF8).splitlines()
    checksums = map(zlib.crc32, map(bytes.strip, lines))
    return np.fromiter(checksums, LINE_DIGEST_DTYPE, len(lines)).tobytes()
