"""Results of any size cross a pipe in small messages."""

from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

import numpy as np
import pytest

from covlint.support.pipe_streams import MESSAGE_SIZE, receive_object, send_object


def test_consecutive_objects_arrive_intact():
    matrix = np.asfortranarray(np.arange(2 * MESSAGE_SIZE).reshape(-1, 4))
    values = [None, bytes(3 * MESSAGE_SIZE + 1), list(range(100_000)), matrix]
    reader, writer = Pipe(duplex=False)

    with reader, writer, ThreadPoolExecutor(1) as executor:
        for value in values:
            sending = executor.submit(send_object, writer, value)
            assert np.array_equal(receive_object(reader), value)
            sending.result()


def test_partial_object_raises_eof_error():
    reader, writer = Pipe(duplex=False)
    with writer:
        writer.send_bytes(b"\x80\x05\x95\xff\0\0\0\0\0\0\0")  # announces a frame of 255 bytes

    with reader, pytest.raises(EOFError):
        receive_object(reader)
