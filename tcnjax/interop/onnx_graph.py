"""An ONNX graph as it is being built, with sizes that may be known only when it runs."""

import ast
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import onnx
from onnx import helper, numpy_helper

_SIZE_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}
_SIZE_FUNCTIONS = {"max": "Max", "min": "Min", "mod": "Mod"}


def stored(dtype: Any) -> np.dtype:
    """Narrow floats become float32, as runtimes lack most operators for them on a CPU."""
    is_narrow = jnp.issubdtype(dtype, jnp.floating) and np.dtype(dtype).itemsize < 4
    return np.dtype(np.float32 if is_narrow else dtype)


def declare(name: str, shape: Sequence[Any], dtype: Any) -> onnx.ValueInfoProto:
    sizes = [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, _code(dtype), sizes)


def _code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(stored(dtype))


class Graph:
    """Values are known by name. A loop's body shares the names and constants of its `outer`."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple, onnx.TensorProto] = outer.constants if outer else {}
        self._numbers: itertools.count = outer._numbers if outer else itertools.count()
        self._sizes: dict[str, str] = dict(outer._sizes) if outer else {}

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_many(operator, inputs, [self.name()], **attributes)[0]

    def add_many(
        self, operator: str, inputs: Sequence[str], outputs: list[str], **attributes: Any
    ) -> list[str]:
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        array = np.asarray(value).astype(stored(dtype))
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, self.name())
        return self.constants[key].name

    def cast(self, x: str, dtype: Any) -> str:
        return self.add("Cast", x, to=_code(dtype))

    def reshape(self, x: str, shape: Iterable[Any]) -> str:
        return self.add("Reshape", x, self.sizes(shape), allowzero=1)

    def transpose(self, x: str, order: Iterable[int]) -> str:
        axes = [int(axis) for axis in order]
        return x if axes == sorted(axes) else self.add("Transpose", x, perm=axes)

    def read_sizes(self, name: str, shape: Sequence[Any]) -> None:
        """Learns the symbols in an input's shape."""
        for axis, size in enumerate(map(str, shape)):
            if size.isidentifier() and size not in self._sizes:
                self._sizes[size] = self.add("Shape", name, start=axis, end=axis + 1)

    def sizes(self, sizes: Iterable[Any]) -> str:
        """A vector of whole numbers, or of expressions in the symbols."""
        sizes = list(sizes)
        if all(isinstance(size, int | np.integer) for size in sizes):
            return self.constant(sizes)
        # An expression's text is all that JAX makes public of it.
        trees = [ast.parse(str(size).replace("^", "**"), mode="eval").body for size in sizes]
        return self.add("Concat", *map(self._size, trees), axis=0)

    def _size(self, tree: ast.expr) -> str:
        if (text := ast.unparse(tree)) not in self._sizes:
            self._sizes[text] = self._evaluate(tree)
        return self._sizes[text]

    def _evaluate(self, tree: ast.expr) -> str:
        match tree:
            case ast.Constant(value):
                return self.constant([value])
            case ast.UnaryOp(ast.USub(), operand):
                return self.add("Neg", self._size(operand))
            case ast.BinOp(left, operator, right):
                return self.add(_SIZE_OPERATORS[type(operator)], *map(self._size, (left, right)))
            case ast.Call(ast.Name("floordiv"), operands):
                a, b = map(self._size, operands)  # Div rounds toward zero, but Mod as Python does.
                return self.add("Div", self.add("Sub", a, self.add("Mod", a, b)), b)
            case ast.Call(ast.Name(name), operands) if name in _SIZE_FUNCTIONS:
                return self.add(_SIZE_FUNCTIONS[name], *map(self._size, operands))
        raise ValueError(f"cannot write the size {ast.unparse(tree)} in ONNX: export .stablehlo")
