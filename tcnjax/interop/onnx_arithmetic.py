"""JAX's arithmetic primitives in ONNX. A rule takes the graph, the equation and its inputs."""

import string
from collections.abc import Callable
from typing import Any

import numpy as np

from tcnjax.interop.onnx_graph import Graph

type Equation = Any
type Rule = Callable[..., str | list[str]]

_SAME_NAME = "abs add and ceil cos div erf exp floor log max min mul neg not or pow sign sin sqrt "
_SAME_NAME += "sub tan tanh xor"
_OPERATORS = {name: name.capitalize() for name in _SAME_NAME.split()} | {
    "copy": "Identity",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
    "stop_gradient": "Identity",
}


def unsupported(what: str) -> ValueError:
    return ValueError(f"cannot write {what} in ONNX: export .stablehlo, which can hold it")


def _operator(name: str) -> Rule:
    def rule(graph: Graph, eqn: Equation, *inputs: str) -> str:
        if name in ("And", "Not", "Or", "Xor") and eqn.outvars[0].aval.dtype != np.bool_:
            raise unsupported(f"a bitwise {name.lower()}")
        return graph.add(name, *inputs)

    return rule


def _reduction(name: str) -> Rule:
    def rule(graph: Graph, eqn: Equation, x: str) -> str:
        axes, dtype = graph.sizes(eqn.params["axes"]), eqn.outvars[0].aval.dtype
        x = graph.cast(x, np.int32) if dtype == np.bool_ else x
        y = graph.add(name, x, axes, keepdims=0, noop_with_empty_axes=1)
        return graph.cast(y, bool) if dtype == np.bool_ else y

    return rule


def _number(graph: Graph, eqn: Equation, value: float) -> str:
    return graph.constant(value, eqn.invars[0].aval.dtype)


def _argmax(graph: Graph, eqn: Equation, x: str) -> str:
    index = graph.add("ArgMax", x, axis=eqn.params["axes"][0], keepdims=0)
    return graph.cast(index, eqn.params["index_dtype"])


def _select(graph: Graph, eqn: Equation, which: str, *cases: str) -> str:
    if eqn.invars[0].aval.dtype != np.bool_:
        raise unsupported("a select_n by integers")
    if eqn.outvars[0].aval.dtype != np.bool_:
        return graph.add("Where", which, cases[1], cases[0])
    no, yes = (graph.cast(case, np.int32) for case in cases)
    return graph.cast(graph.add("Where", which, yes, no), bool)


def _log1p(graph: Graph, eqn: Equation, x: str) -> str:
    """Adds back what rounding took from `1 + x`, so that a small softplus keeps its digits."""
    one = _number(graph, eqn, 1)
    total = graph.add("Add", x, one)
    lost = graph.add("Sub", x, graph.add("Sub", total, one))
    return graph.add("Add", graph.add("Log", total), graph.add("Div", lost, total))


def _dot(graph: Graph, eqn: Equation, *operands: str) -> str:
    dtype = eqn.outvars[0].aval.dtype
    a, b = (graph.cast(x, dtype) for x in operands)
    (summed_a, summed_b), (batch_a, batch_b) = eqn.params["dimension_numbers"]
    rank_a, rank_b = (variable.aval.ndim for variable in eqn.invars)
    if rank_b == 2 and not batch_a and (*summed_a, *summed_b) == (rank_a - 1, 0):
        return graph.add("MatMul", a, b)
    left, right = string.ascii_lowercase[:rank_a], list(string.ascii_lowercase[rank_a:][:rank_b])
    for i, j in zip((*summed_a, *batch_a), (*summed_b, *batch_b), strict=True):
        right[j] = left[i]
    free = [axis for axis in (*left, *right) if (axis in left) != (axis in right)]
    result = "".join([left[i] for i in batch_a] + free)
    return graph.add("Einsum", a, b, equation=f"{left},{''.join(right)}->{result}")


def _convolution(graph: Graph, eqn: Equation, x: str, kernel: str) -> str:
    params = eqn.params
    before, after = zip(*params["padding"], strict=True)
    if {*params["lhs_dilation"], params["batch_group_count"]} != {1}:
        raise unsupported("a transposed convolution")
    x_axes, kernel_axes, y_axes = params["dimension_numbers"]
    x, pads = graph.transpose(x, x_axes), [*before, *after]
    if not all(isinstance(pad, int | np.integer) and pad >= 0 for pad in pads):
        x, pads = graph.add("Pad", x, graph.sizes([0, 0, *before, 0, 0, *after])), [0] * len(pads)
    y = graph.add(
        "Conv",
        x,
        graph.transpose(kernel, kernel_axes),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
        pads=pads,
        strides=params["window_strides"],
    )
    return graph.transpose(y, np.argsort(y_axes))


RULES: dict[str, Rule] = {name: _operator(operator) for name, operator in _OPERATORS.items()} | {
    "argmax": _argmax,
    "clamp": lambda g, _, low, x, high: g.add("Min", g.add("Max", x, low), high),
    "conv_general_dilated": _convolution,
    "convert_element_type": lambda g, e, x: g.cast(x, e.params["new_dtype"]),
    "cumsum": lambda g, e, x: g.add(
        "CumSum", x, g.constant(e.params["axis"]), reverse=int(e.params["reverse"])
    ),
    "dot_general": _dot,
    "erfc": lambda g, e, x: g.add("Sub", _number(g, e, 1), g.add("Erf", x)),
    "expm1": lambda g, e, x: g.add("Sub", g.add("Exp", x), _number(g, e, 1)),
    "integer_pow": lambda g, e, x: g.add("Pow", x, _number(g, e, e.params["y"])),
    "is_finite": lambda g, e, x: g.add("Less", g.add("Abs", x), _number(g, e, np.inf)),
    "log1p": _log1p,
    "ne": lambda g, _, a, b: g.add("Not", g.add("Equal", a, b)),
    "reduce_and": _reduction("ReduceMin"),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _reduction("ReduceMax"),
    "reduce_sum": _reduction("ReduceSum"),
    "rem": lambda g, _, a, b: g.add("Mod", a, b, fmod=1),
    "rsqrt": lambda g, _, x: g.add("Reciprocal", g.add("Sqrt", x)),
    "select_n": _select,
    "square": lambda g, _, x: g.add("Mul", x, x),
}
