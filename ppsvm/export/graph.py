"""An ONNX graph, built one operator at a time."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from ppsvm_common.errors import BadInput

OPSET, OPSET_WITH_PATTERNS = 19, 20  # The first whose Equal compares strings, and the first with RegexFullMatch.
_MOST_BYTES = 2_000_000_000  # Protocol buffers end at 2 GiB.

Operand = str | NDArray[Any]  # A value's name, or a constant.


class Graph:
    """Names are made unique, so that no column's name can stand for another value. `outputs` keep theirs."""

    def __init__(self, outputs: Sequence[str]) -> None:
        self._taken = {"", *outputs}
        self._numbers = itertools.count()
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._unique: dict[str, tuple[str, str]] = {}
        self._bytes = 0

    def input(self, name: str, element: int) -> str:
        """Declare one column. Declare all inputs before any operator, so that they keep their names."""
        name = self._claim(name)
        self._inputs.append(helper.make_tensor_value_info(name, element, ["rows", 1]))
        return name

    def apply(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = self._claim(f"{operator}/{next(self._numbers)}")
        self._nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def apply_or_stop(self, fault: str, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Apply an operator that fails on bad input. A runtime's message gives its name, so that tells the fault."""
        return self.apply(operator, *operands, name=self._claim(fault), **attributes)

    def unique(self, cells: str) -> tuple[str, str]:
        """Return the distinct cells in order of first appearance, and each cell's position among them."""
        if cells not in self._unique:
            distinct, firsts, places = (self._claim(f"Unique/{next(self._numbers)}") for _ in range(3))
            self._nodes.append(helper.make_node("Unique", [cells], [distinct, firsts, places], sorted=0))
            self._unique[cells] = distinct, places
        return self._unique[cells]

    def output(self, name: str, value: str, element: int, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element, ["rows", *shape]))

    def finish(self, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "ppsvm", self._inputs, self._outputs, self._constants)
        # The oldest opset and file version that have these operators, so that older runtimes load it.
        opset = OPSET_WITH_PATTERNS if any(node.op_type == "RegexFullMatch" for node in self._nodes) else OPSET
        model = helper.make_model_gen_version(
            graph, producer_name="ppsvm", opset_imports=[helper.make_opsetid("", opset)]
        )
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, array: NDArray[Any]) -> str:
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise BadInput("this model is over the 2 GB that one ONNX file holds.", "Train on fewer rows or columns.")
        name = self._claim(f"constant/{next(self._numbers)}")
        self._constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def _claim(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
