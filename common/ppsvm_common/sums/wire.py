"""Records that hold matrices. The numbers travel in one array, and the record's JSON says where each matrix lies."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from ppsvm_common.arrays import Floats
from ppsvm_common.schema import Schema

MAX_NUMBERS = 1 << 25
MAX_UNITS = 2 * MAX_NUMBERS  # Of 32 bits.


def pack(record: Schema) -> tuple[bytes, NDArray[np.uint32]]:
    matrices: list[NDArray[np.floating]] = []
    text = record.model_dump_json(context=matrices).encode()
    return text, np.concatenate([np.zeros(0, np.uint32), *(each.reshape(-1).view(np.uint32) for each in matrices)])


def single(matrix: Floats) -> Floats:
    """Round to what float32 holds, which halves a matrix's bytes."""
    return matrix.astype(np.float32).astype(np.float64)


def _locate(matrix: Floats, info: SerializationInfo) -> list[int]:
    """Write a matrix as its start among the units, the units of each number, and then its shape."""
    assert info.context is not None  # `pack` passes it.
    with np.errstate(over="ignore"):
        short = matrix.astype(np.float32, order="C")
    stored = short if np.array_equal(short, matrix) else np.ascontiguousarray(matrix)
    last = info.context[-1] if info.context else None
    if last is None or not np.array_equal(last, stored):  # Pydantic may ask twice for one field.
        info.context.append(stored)
    return [sum(each.nbytes for each in info.context[:-1]) // 4, stored.itemsize // 4, *matrix.shape]


def _fetch(value: Any, info: ValidationInfo) -> Floats:
    if not isinstance(value, np.ndarray):
        is_place = isinstance(value, list) and len(value) > 2 and all(type(each) is int and each >= 0 for each in value)
        if not is_place or value[1] not in (1, 2):
            raise ValueError("this is not the place of a matrix")
        start, units, *shape = value
        stored = np.asarray(info.context)[start : start + units * math.prod(shape)]
        value = stored.copy().view(f"<f{4 * units}").reshape(shape)
    if not np.isfinite(value).all():
        raise ValueError("a number is not finite")
    return np.asarray(value, np.float64)


Matrix = Annotated[Floats, PlainValidator(_fetch), PlainSerializer(_locate)]
