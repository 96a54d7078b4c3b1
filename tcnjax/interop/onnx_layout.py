"""JAX's primitives that move, cut and join arrays, in ONNX."""

import jax
import numpy as np

from tcnjax.interop.onnx_arithmetic import Equation, Rule, unsupported
from tcnjax.interop.onnx_graph import Graph

_FILL = jax.lax.GatherScatterMode.FILL_OR_DROP


def _spread(graph: Graph, x: str, axes: tuple[int, ...], shape: tuple) -> str:
    """Broadcasts to `shape`, of which `x` has the `axes`."""
    if new := [axis for axis in range(len(shape)) if axis not in axes]:
        x = graph.add("Unsqueeze", x, graph.sizes(new))
    return graph.add("Expand", x, graph.sizes(shape))


def _iota(graph: Graph, eqn: Equation) -> str:
    result, axis = eqn.outvars[0].aval, eqn.params["dimension"]
    count = graph.reshape(graph.sizes([result.shape[axis]]), ())
    steps = graph.add("Range", graph.constant(0), count, graph.constant(1))
    return _spread(graph, graph.cast(steps, result.dtype), (axis,), result.shape)


def _slice(graph: Graph, eqn: Equation, x: str) -> str:
    starts, limits = eqn.params["start_indices"], eqn.params["limit_indices"]
    strides = eqn.params["strides"] or [1] * len(starts)
    return graph.add("Slice", x, *map(graph.sizes, (starts, limits, range(len(starts)), strides)))


def _dynamic_slice(graph: Graph, eqn: Equation, x: str, *indices: str) -> str:
    each = [graph.reshape(graph.cast(index, np.int64), [1]) for index in indices]
    return _window(graph, eqn, x, graph.add("Concat", *each, axis=0))


def _window(graph: Graph, eqn: Equation, x: str, starts: str) -> str:
    """A slice of the equation's sizes, moved inside the array if it would hang over."""
    sizes = graph.sizes(eqn.params["slice_sizes"])
    starts = _clip(graph, starts, graph.add("Sub", graph.add("Shape", x), sizes))
    return graph.add("Slice", x, starts, graph.add("Add", starts, sizes))


def _clip(graph: Graph, indices: str, last: str) -> str:
    return graph.add("Min", graph.add("Max", indices, graph.constant(0)), last)


def _reverse(graph: Graph, eqn: Equation, x: str) -> str:
    axes = eqn.params["dimensions"]
    back, past_the_start = [-1] * len(axes), [np.iinfo(np.int64).min] * len(axes)
    return graph.add("Slice", x, *map(graph.sizes, (back, past_the_start, axes, back)))


def _pad(graph: Graph, eqn: Equation, x: str, value: str) -> str:
    before, after, between = zip(*eqn.params["padding_config"], strict=True)
    if any(between):
        raise unsupported("a pad between elements")
    return graph.add("Pad", x, graph.sizes([*before, *after]), value)


def _split(graph: Graph, eqn: Equation, x: str) -> list[str]:
    sizes, names = graph.sizes(eqn.params["sizes"]), [graph.name() for _ in eqn.outvars]
    return graph.add_many("Split", [x, sizes], names, axis=int(eqn.params["axis"]))


def _stack(graph: Graph, eqn: Equation, *parts: str) -> str:
    axis = eqn.params["axis"]
    wider = [graph.add("Unsqueeze", part, graph.sizes([axis])) for part in parts]
    return graph.add("Concat", *wider, axis=axis)


def _unstack(graph: Graph, eqn: Equation, x: str) -> list[str]:
    axis = eqn.params["axis"]
    return [graph.add("Gather", x, graph.constant(i), axis=axis) for i in range(len(eqn.outvars))]


def _gather(graph: Graph, eqn: Equation, x: str, indices: str) -> str:
    """One slice, which is how JAX indexes arrays of symbolic size, or else what `take` does."""
    indices = graph.cast(indices, np.int64)
    if eqn.invars[1].aval.ndim > 1 or eqn.params["mode"] == _FILL:
        return _take(graph, eqn, x, indices)
    axes = graph.sizes(eqn.params["dimension_numbers"].start_index_map)
    corner = graph.sizes([0] * eqn.invars[0].aval.ndim)
    starts = graph.add("ScatterElements", corner, axes, indices)
    return graph.reshape(_window(graph, eqn, x, starts), eqn.outvars[0].aval.shape)


def _take(graph: Graph, eqn: Equation, x: str, indices: str) -> str:
    numbers, result = eqn.params["dimension_numbers"], eqn.outvars[0].aval
    shape, picks = eqn.invars[0].aval.shape, eqn.invars[1].aval.shape[:-1]
    axis = numbers.start_index_map[0]
    picked = tuple(range(axis, axis + len(picks)))
    if (
        {numbers.start_index_map, numbers.collapsed_slice_dims} != {(axis,)}
        or eqn.params["slice_sizes"] != (*shape[:axis], 1, *shape[axis + 1 :])
        or set(picked) & set(numbers.offset_dims)
    ):
        raise unsupported("a gather other than along one axis")
    indices = graph.reshape(indices, picks)
    inside = _clip(graph, indices, graph.reshape(graph.sizes([shape[axis] - 1]), ()))
    y = graph.add("Gather", x, inside, axis=axis)
    if eqn.params["mode"] != _FILL:
        return y
    valid = _spread(graph, graph.add("Equal", indices, inside), picked, result.shape)
    return graph.add("Where", valid, y, graph.constant(eqn.params["fill_value"], result.dtype))


def _sort(graph: Graph, eqn: Equation, x: str, *others: str) -> list[str]:
    if others:
        raise unsupported("a sort of several arrays")
    axis = eqn.params["dimension"]
    count, names = graph.sizes([eqn.invars[0].aval.shape[axis]]), [graph.name(), graph.name()]
    return graph.add_many("TopK", [x, count], names, axis=axis, largest=0)[:1]


RULES: dict[str, Rule] = {
    "broadcast_in_dim": lambda g, e, x: _spread(
        g, x, e.params["broadcast_dimensions"], e.params["shape"]
    ),
    "concatenate": lambda g, e, *parts: g.add("Concat", *parts, axis=e.params["dimension"]),
    "dim_as_value": lambda g, e: g.cast(
        g.reshape(g.sizes([e.params["dim"]]), ()), e.outvars[0].aval.dtype
    ),
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reshape": lambda g, e, x: g.reshape(
        g.transpose(x, e.params["dimensions"] or ()), e.outvars[0].aval.shape
    ),
    "rev": _reverse,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "squeeze": lambda g, e, x: g.reshape(x, e.outvars[0].aval.shape),
    "stack": _stack,
    "transpose": lambda g, e, x: g.transpose(x, e.params["permutation"]),
    "unstack": _unstack,
}
