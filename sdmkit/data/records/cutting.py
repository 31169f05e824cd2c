"""Cut a few columns out of wide, unquoted text, such as a large GBIF download.

A general parser visits every byte of every cell. This one looks for separators 64 bytes at a
time, and copies only the cells that are wanted.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba.extending import intrinsic

_LANES = 64
_VECTOR = ir.VectorType(ir.IntType(8), _LANES)
_NEWLINE, _RETURN = ord("\n"), ord("\r")
# Its type hints overlook that callers leave out the first parameter, the typing context.
_intrinsic: Any = intrinsic


def cut_columns(
    block: bytes | bytearray, separator: str, width: int, chosen: Sequence[int]
) -> list[pa.Array] | None:
    """The ``chosen`` columns of rows of ``width`` cells, as text with nulls for empty cells.

    None if the block is anything else, which a general parser then has to judge.
    """
    if not block.endswith(b"\n") or len(block) >= 1 << 31:
        return None
    data = np.frombuffer(block, np.uint8)
    ends = np.empty(len(data) + 9, np.int32)
    rows = _find_cell_ends(data, np.uint8(ord(separator)), width, ends)
    if rows < 0:
        return None
    filled, offsets, text = _gather(data, ends, rows, width, np.array(chosen, np.intp))
    columns = []
    for bits, bounds in zip(filled, offsets, strict=True):
        buffers = [pa.py_buffer(part) for part in (bits, bounds, text)]
        columns.append(pa.Array.from_buffers(pa.string(), rows, buffers))
        if text[bounds[0] : bounds[-1]].max(initial=0) > 127:
            columns[-1].validate(full=True)  # raises ArrowInvalid unless it is UTF-8
    return columns


def _lanes_at(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(first, [start]), _VECTOR.as_pointer())


@_intrinsic
def _copy_lanes(_: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    """Copy the 64 bytes from ``start`` in ``source`` to ``place`` in ``target``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = builder.load(_lanes_at(context, builder, source, *arguments[:2]), align=1)
        builder.store(lanes, _lanes_at(context, builder, target, *arguments[2:]), align=1)

    return numba.void(source, numba.intp, target, numba.intp), emit


@_intrinsic
def _count_bits(_: Any, bits: Any) -> Any:
    return numba.intp(numba.uint64), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@_intrinsic
def _places_of(_: Any, data: Any, start: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from ``start``, set where it equals ``byte``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _lanes_at(context, builder, signature.args[0], *arguments[:2])
        one = builder.insert_element(_VECTOR(None), arguments[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), _LANES)(None))
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), wanted)
        return builder.bitcast(equal, ir.IntType(_LANES))

    return numba.uint64(data, numba.intp, numba.uint8), emit


@numba.njit(nogil=True, cache=True)
def _find_cell_ends(data: np.ndarray, separator: np.uint8, width: int, ends: np.ndarray) -> int:
    """Fill ``ends`` with -1 and then where each cell ends. Gives the rows, or -1 if ragged."""
    ends[0] = -1
    cells = rows = 0
    whole = len(data) - len(data) % _LANES
    for start in range(0, whole, _LANES):
        newlines = _places_of(data, start, _NEWLINE)
        found = newlines | _places_of(data, start, separator)
        place, cells = cells + 1, cells + _count_bits(found)
        rows += _count_bits(newlines)
        # Eight at a time spares the processor a guess at each. The surplus is overwritten.
        while place <= cells:
            for step in range(8):
                below = found - np.uint64(1)
                ends[np.uintp(place + step)] = start + _count_bits(below & ~found)
                found &= below
            place += 8
    for place in range(whole, len(data)):
        if data[place] == separator or data[place] == _NEWLINE:
            cells += 1
            ends[cells] = place
            rows += data[place] == _NEWLINE
    if cells != rows * width:
        return -1
    for row in range(1, rows + 1):
        if data[ends[row * width]] != _NEWLINE:
            return -1
    return rows


@numba.njit(nogil=True, cache=True)
def _gather(
    data: np.ndarray, ends: np.ndarray, rows: int, width: int, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The buffers of Arrow arrays: each column's validity bits and offsets, and all their bytes."""
    filled = np.zeros((len(chosen), (rows + 7) // 8), np.uint8)
    offsets = np.zeros((len(chosen), rows + 1), np.int32)
    for row in range(rows):
        for column, place in enumerate(chosen):
            cell = np.uintp(row * width + place)
            end = ends[cell + np.uintp(1)]
            length = end - ends[cell] - 1
            if place == width - 1 and length and data[end - 1] == _RETURN:
                length -= 1
            filled[column, row >> 3] |= (length > 0) << (row & 7)
            offsets[column, row + 1] = offsets[column, row] + length
    # Whole lanes are copied. What runs past a cell's end is overwritten or falls in a gap.
    size = 0
    for column in range(len(chosen)):
        for row in range(rows + 1):
            offsets[column, row] += size
        size = offsets[column, rows] + _LANES
    text = np.empty(size, np.uint8)
    for row in range(rows):
        for column, place in enumerate(chosen):
            source, target = ends[np.uintp(row * width + place)] + 1, offsets[column, row]
            length = offsets[column, row + 1] - target
            if length <= _LANES and source + _LANES <= len(data):
                _copy_lanes(data, source, text, target)
            else:
                for step in range(length):
                    text[target + step] = data[source + step]
    return filled, offsets, text
