"""Runs a jaxpr again, reading and changing the outputs of chosen equations, within loops too."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import Literal
from jaxtyping import Array

Place = tuple[int, ...]
"""An equation's index, after those of the equations that hold it."""

_BODIES = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "scan": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def walk(
    closed: Any, place: Place = (), loops: tuple[int, ...] = ()
) -> Iterator[tuple[Place, Any, tuple[int, ...]]]:
    """Every equation that `replay` can reach, in order, with the lengths of the loops around it."""
    for index, equation in enumerate(getattr(closed, "jaxpr", closed).eqns):
        yield (*place, index), equation, loops
        if key := _BODIES.get(equation.primitive.name):
            length = (equation.params["length"],) if equation.primitive.name == "scan" else ()
            yield from walk(equation.params[key], (*place, index), loops + length)


def replay(
    closed: Any, args: Sequence[Array], nudges: Mapping[Place, Array | None], cut: Sequence[Place]
) -> tuple[list[Array], dict[Place, Array]]:
    """The jaxpr's outputs, and the value at each place in `nudges` once its nudge is added.

    Within loops, both have a leading axis for each. No derivative passes back through `cut`.
    """
    jaxpr, found = getattr(closed, "jaxpr", closed), dict[Place, Array]()
    known = dict(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True))
    known |= zip(jaxpr.invars, args, strict=True)

    def read(variables: Sequence[Any]) -> list[Any]:
        return [v.val if isinstance(v, Literal) else known[v] for v in variables]

    for index, equation in enumerate(jaxpr.eqns):
        primitive, inputs = equation.primitive, read(equation.invars)
        if inner := {p[1:]: each for p, each in nudges.items() if p[0] == index and p[1:]}:
            inner_cut = [place[1:] for place in cut if place[0] == index]
            if primitive.name == "scan":
                outputs, values = _replay_loop(equation, inputs, inner, inner_cut)
            else:
                body = equation.params[_BODIES[primitive.name]]
                outputs, values = replay(body, inputs, inner, inner_cut)
            found |= {(index, *place): value for place, value in values.items()}
        else:
            with equation.ctx.manager:
                outputs = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
            outputs = outputs if primitive.multiple_results else [outputs]
        if (here := (index,)) in nudges:
            value = jax.lax.stop_gradient(outputs[0]) if here in cut else outputs[0]
            found[here] = value if (nudge := nudges[here]) is None else value + nudge
            outputs = [found[here]]
        known |= zip(equation.outvars, outputs, strict=True)
    return read(jaxpr.outvars), found


def _replay_loop(
    scan: Any, inputs: list[Array], nudges: Mapping[Place, Array | None], cut: Sequence[Place]
) -> tuple[list[Array], dict[Place, Array]]:
    """Constants, carries and slices are told apart by rank, which no version of JAX renames."""
    body = scan.params["jaxpr"]
    whole = sum(v.aval.ndim == a.ndim for v, a in zip(scan.invars, body.in_avals, strict=True))
    carried = sum(v.aval.ndim == a.ndim for v, a in zip(scan.outvars, body.out_avals, strict=True))
    constants, start = inputs[: whole - carried], inputs[whole - carried : whole]

    def step(carry: list[Array], now: tuple) -> tuple[list[Array], tuple]:
        outputs, values = replay(body, [*constants, *carry, *now[0]], now[1], cut)
        return outputs[:carried], (outputs[carried:], values)

    options = {name: scan.params[name] for name in ("length", "reverse")}
    carry, (stacked, values) = jax.lax.scan(step, start, (inputs[whole:], dict(nudges)), **options)
    return [*carry, *stacked], values
