"""Writing matrices as NumPy files and Kaldi archives, a block of rows at a time."""

import struct
from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np


def _matrix(stream: BinaryIO, blocks: Iterable[np.ndarray], header: Callable[[tuple[int, int]], object]) -> None:
    """The header, whose size is fixed, is written again when the number of rows is known."""
    start, shape = stream.tell(), (0, 0)
    header(shape)
    for block in blocks:
        stream.write(np.ascontiguousarray(block, "<f4").data)
        shape = shape[0] + len(block), block.shape[1]
    stream.seek(start)
    header(shape)
    stream.seek(0, 2)


def write_npy(stream: BinaryIO, blocks: Iterable[np.ndarray]) -> None:
    fields = {"descr": "<f4", "fortran_order": False}
    _matrix(stream, blocks, lambda shape: np.lib.format.write_array_header_1_0(stream, fields | {"shape": shape}))


def append_ark(stream: BinaryIO, key: str, blocks: Iterable[np.ndarray]) -> int:
    """Returns the offset that a script file should give. A failure leaves the archive as it was."""
    before = stream.tell()
    offset = before + stream.write(f"{key} ".encode())
    try:
        _matrix(stream, blocks, lambda shape: stream.write(b"\0BFM " + struct.pack("<bibi", 4, shape[0], 4, shape[1])))
    except (OSError, ValueError):
        stream.truncate(stream.seek(before))
        raise
    return offset
