"""Translates a function's jaxpr into an ONNX model, one primitive at a time.

jax2onnx would do this too, but it requires an older Orbax than our checkpoints do.
"""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import Literal
from onnx import helper

from tcnjax.interop import onnx_arithmetic, onnx_layout
from tcnjax.interop.functions import Function
from tcnjax.interop.onnx_arithmetic import Equation, Rule, unsupported
from tcnjax.interop.onnx_graph import Graph, declare

_OPSET = 18  # The oldest with these operators' present signatures, so most runtimes read it.


def serialize(function: Function, metadata: dict[str, str]) -> bytes:
    traced = function.call.trace(**function.arguments)
    arguments = dict(sorted(function.arguments.items()))  # As JAX flattens a dict.
    results = dict(sorted(traced.out_info.items()))
    graph = Graph()
    for name, argument in arguments.items():
        graph.read_sizes(name, argument.shape)
    for name, value in zip(results, _translate(graph, traced.jaxpr, list(arguments)), strict=True):
        graph.add_many("Identity", [value], [name])
    inputs, outputs = (
        [declare(name, array.shape, array.dtype) for name, array in arrays.items()]
        for arrays in (function.arguments, results)
    )
    read = _names_read(graph.nodes)
    constants = [tensor for tensor in graph.constants.values() if tensor.name in read]
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "tcnjax", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="tcnjax",
    )
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def _names_read(nodes: Sequence[Any]) -> set[str]:
    bodies = [attribute.g.node for node in nodes for attribute in node.attribute]
    return {name for node in nodes for name in node.input}.union(*map(_names_read, bodies))


def _translate(graph: Graph, jaxpr: Any, inputs: Sequence[str]) -> list[str]:
    names = dict(zip(jaxpr.invars, inputs, strict=True))
    for variable, value in zip(jaxpr.constvars, jaxpr.consts, strict=True):
        names[variable] = graph.constant(value, variable.aval.dtype)

    def read(atom: Any) -> str:
        is_literal = isinstance(atom, Literal)
        return graph.constant(atom.val, atom.aval.dtype) if is_literal else names[atom]

    for eqn in _needed(jaxpr):
        if eqn.primitive.name not in _RULES:
            raise unsupported(f"the operation {eqn.primitive.name}")
        made = _RULES[eqn.primitive.name](graph, eqn, *map(read, eqn.invars))
        names.update(zip(eqn.outvars, [made] if isinstance(made, str) else made, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _needed(jaxpr: Any) -> list[Equation]:
    """Without the equations that no output depends on, such as the making of an unused key."""
    wanted, kept = set(map(id, jaxpr.outvars)), []
    for eqn in reversed(jaxpr.eqns):
        if wanted.intersection(map(id, eqn.outvars)):
            wanted.update(map(id, eqn.invars))
            kept.append(eqn)
    return kept[::-1]


def _inline(parameter: str) -> Rule:
    return lambda graph, eqn, *inputs: _translate(graph, eqn.params[parameter], inputs)


def _scan(graph: Graph, eqn: Equation, *inputs: str) -> list[str]:
    jaxpr = eqn.params["jaxpr"]
    fixed, _, scanned = map(len, eqn.params["ft_in"].unpack())
    if eqn.params["reverse"] or not scanned:
        raise unsupported("a scan that runs backward or over no array")
    body = Graph(graph)
    arguments = [declare(body.name(), x.shape, x.dtype) for x in jaxpr.in_avals[fixed:]]
    made = _translate(body, jaxpr, [*inputs[:fixed], *(x.name for x in arguments)])
    results = [
        declare(body.add("Identity", name), y.shape, y.dtype)
        for name, y in zip(made, jaxpr.out_avals, strict=True)
    ]
    return graph.add_many(
        "Scan",
        inputs[fixed:],
        [graph.name() for _ in results],
        body=helper.make_graph(body.nodes, graph.name(), arguments, results),
        num_scan_inputs=scanned,
    )


_RULES: dict[str, Rule] = {
    **onnx_arithmetic.RULES,
    **onnx_layout.RULES,
    "custom_jvp_call": _inline("call_jaxpr"),
    "custom_vjp_call": _inline("call_jaxpr"),
    "jit": _inline("jaxpr"),
    "remat2": _inline("jaxpr"),
    "scan": _scan,
}
