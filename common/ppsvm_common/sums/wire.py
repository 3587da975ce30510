"""Records that hold matrices. The numbers travel in one array, and the record's JSON says where each matrix lies."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from ppsvm_common.arrays import Floats
from ppsvm_common.schema import Schema

MAX_NUMBERS = 1 << 25


def pack(record: Schema) -> tuple[bytes, Floats]:
    matrices: list[Floats] = []
    text = record.model_dump_json(context=matrices).encode()
    return text, np.concatenate([np.zeros(0), *matrices], axis=None)


def _locate(matrix: Floats, info: SerializationInfo) -> list[int]:
    """Write a matrix as its start among the numbers, and then its shape."""
    assert info.context is not None  # `pack` passes it.
    if not info.context or info.context[-1] is not matrix:  # Pydantic may ask twice for one field.
        info.context.append(matrix)
    return [sum(each.size for each in info.context[:-1]), *matrix.shape]


def _fetch(value: Any, info: ValidationInfo) -> Floats:
    if not isinstance(value, np.ndarray):
        if not (isinstance(value, list) and len(value) > 1 and all(type(each) is int and each >= 0 for each in value)):
            raise ValueError("this is not the place of a matrix")
        start, *shape = value
        value = np.asarray(info.context)[start : start + math.prod(shape)].reshape(shape)
    if not np.isfinite(value).all():
        raise ValueError("a number is not finite")
    return np.asarray(value, np.float64)


Matrix = Annotated[Floats, PlainValidator(_fetch), PlainSerializer(_locate)]
