"""Decompression of zlib and zstd streams, with limits on the size of the output."""

import io
import zlib
lazy from compression import zstd

from covlint.containers.file_slice import Bytes
from covlint.containers.view import decode_integer
from covlint.support import limits
from covlint.support.errors import LimitError

# LLVM allocates the stated length before it inflates anything.
HUGE_ALLOCATION = 1 << 32
ELFCOMPRESS_ZSTD = 2
CHUNK_SIZE = 1 << 16


def compute_ratio_limit(compressed_size: int) -> int:
    """Return the largest output size that is accepted for `compressed_size` bytes of input."""
    return max(limits.INFLATION_RATIO_THRESHOLD, limits.MAX_INFLATION_RATIO * compressed_size)


def check_ratio(compressed_size: int, inflated_size: int) -> None:
    """Raise LimitError if `inflated_size` is too large for `compressed_size`."""
    if inflated_size > compute_ratio_limit(compressed_size):
        raise LimitError(
            f"compressed data of {compressed_size:,} bytes inflates past the limit of "
            f"{limits.MAX_INFLATION_RATIO} times its size"
        )


class Decompressor:
    """An incremental reader of a compressed stream. It produces only the requested output."""

    def __init__(self, stream: Bytes, *, is_zstd: bool = False) -> None:
        self.compressed_size = len(stream)
        self.is_corrupt = False  # the stream is invalid or truncated
        self._stream, self._input_offset = stream, 0
        self._zlib_state = zlib.decompressobj()
        # ZstdFile continues across frames. It wraps memory, so it need not be closed.
        self._zstd_file = zstd.ZstdFile(io.BytesIO(stream)) if is_zstd else None

    def read_output(self, size: int) -> bytes:
        """Return the next `size` bytes of output, or fewer if the stream ends or is corrupt."""
        chunks = []
        while size > 0 and not self.is_corrupt:
            if self._zstd_file:
                chunk = self._read_zstd_chunk(self._zstd_file, size)
            else:
                chunk = self._read_zlib_chunk(size)
            if not chunk:
                break
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def _read_zstd_chunk(self, file: zstd.ZstdFile, max_size: int) -> bytes:
        try:
            return file.read1(min(max_size, CHUNK_SIZE))
        except zstd.ZstdError, EOFError:
            self.is_corrupt = True
            return b""

    def _read_zlib_chunk(self, max_size: int) -> bytes:
        while not (self._zlib_state.eof or self.is_corrupt):
            # Pass the input in chunks, because zlib copies the unconsumed part on every call.
            pending: Bytes = self._zlib_state.unconsumed_tail
            if not pending:
                pending = self._stream[self._input_offset : self._input_offset + CHUNK_SIZE]
                self._input_offset += len(pending)
            try:
                if chunk := self._zlib_state.decompress(pending, max_size):
                    return chunk
                self.is_corrupt = not pending and not self._zlib_state.eof
            except zlib.error:
                self.is_corrupt = True
        return b""


class Inflater:
    """A limit on the total output of all the compressed streams of an input."""

    def __init__(self, stream_limit: int = limits.MAX_INFLATED_STREAM_BYTES) -> None:
        self._stream_limit = stream_limit
        self._total_input_size = self._total_output_size = 0

    def inflate_stream(self, stream: Bytes, stated_size: int) -> bytes | None:
        """Return the output of the zlib `stream`. See `read_stream` for None and errors."""
        return self.read_stream(Decompressor(stream), stated_size)

    def read_stream(self, decompressor: Decompressor, stated_size: int) -> bytes | None:
        """Return all output of `decompressor`, or None if it is corrupt or exceeds `stated_size`.

        Raise LimitError if the output exceeds the limit for a stream, or the total ratio.
        """
        self._total_input_size += decompressor.compressed_size
        remaining_size = compute_ratio_limit(self._total_input_size) - self._total_output_size
        output_limit = min(self._stream_limit, remaining_size)
        output = decompressor.read_output(min(stated_size, output_limit) + 1)
        if decompressor.is_corrupt:
            return None
        self._total_output_size += len(output)
        if len(output) > output_limit:
            raise LimitError(
                f"compressed data inflates past the limit of {self._stream_limit // limits.MIB} "
                f"MiB per stream or {limits.MAX_INFLATION_RATIO} times its size"
            )
        return output if len(output) <= stated_size else None


def open_elf_section(raw_bytes: Bytes, byte_order: str, pointer_size: int) -> Decompressor:
    """Return a decompressor for an SHF_COMPRESSED section. `raw_bytes` starts with `Elf_Chdr`."""
    ch_type = decode_integer(bytes(raw_bytes[:4]), byte_order)
    return Decompressor(raw_bytes[3 * pointer_size :], is_zstd=ch_type == ELFCOMPRESS_ZSTD)


def decompress_elf_section(raw_bytes: Bytes, byte_order: str, pointer_size: int) -> bytes:
    """Return the contents of the SHF_COMPRESSED section `raw_bytes`, or b"" if it is corrupt."""
    decompressor = open_elf_section(raw_bytes, byte_order, pointer_size)
    max_size = limits.MAX_INFLATED_SECTION_BYTES
    return Inflater(max_size).read_stream(decompressor, max_size + 1) or b""
