"""The two functions that can be exported, from named arrays to named arrays, of symbolic sizes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tcnjax.arrays import AnyArray, PyTree, Values, by_path, require_positive
from tcnjax.heads import Prediction
from tcnjax.heads.categorical import Classes, ManyClasses
from tcnjax.interop.shifting import shifting
from tcnjax.interop.subject import Subject
from tcnjax.layers.sequences import zero_padding
from tcnjax.models import Autoregressive
from tcnjax.models.model import ModelState

type Arrays = dict[str, Array]
type Shapes = dict[str, jax.ShapeDtypeStruct]
type Size = Any
"""A whole number, or one of `jax.export`'s symbols."""


class Function(NamedTuple):
    """`call` is compiled, and takes the `arguments` by name."""

    call: Any
    arguments: Shapes


def whole(subject: Subject, inputs: AnyArray, conditioning: PyTree) -> Function:
    """The model's ordinary call."""
    batch, time, frames = jax.export.symbolic_shape("batch, time, frames")
    if subject.scaler.order is not None:
        time = len(subject.scaler.order)
    if (hop := _hop(subject, conditioning)) > 1:
        time = hop * frames

    def call(**given: Array) -> Arrays:
        x, options = _scaled(subject, given, conditioning)
        return _outputs(subject, subject.model.apply(subject.variables, x, **options))

    return _checked(call, _arguments(inputs, conditioning, batch, time, time // hop))


def step(subject: Subject, inputs: AnyArray, conditioning: PyTree, chunk: int) -> Function:
    """The model's `stream`, which also takes each `state_N` and returns each `next_state_N`."""
    require_positive(chunk=chunk)
    (batch,), hop = jax.export.symbolic_shape("batch"), _hop(subject, conditioning)
    _require_streaming(subject, chunk, hop)
    arguments = _arguments(inputs, conditioning, batch, chunk, max(chunk // hop, 1))
    if chunk < hop:
        arguments["offset"] = jax.ShapeDtypeStruct((), jnp.int32)
    model, variables = subject.model, subject.variables

    def start(**given: Array) -> PyTree:
        x, options = _scaled(subject, given, conditioning)
        state = shifting(model.apply(variables, x, method="empty_state", **options))
        return _Sampler.of(state) if isinstance(model, Autoregressive) else state

    def one_row(shape: jax.ShapeDtypeStruct) -> Array:
        return jnp.zeros((1, *shape.shape[1:])[: shape.ndim], shape.dtype)

    empty = jax.jit(start)(**jax.tree.map(one_row, arguments))
    first, structure = jax.tree.flatten(jax.device_get(empty))
    if any(leaf.shape[:1] != (1,) for leaf in first):
        raise ValueError("cannot export this state: let each of its arrays lead with the row")
    names = [f"state_{index}" for index in range(len(first))]
    for name, leaf in zip(names, first, strict=True):
        arguments[name] = jax.ShapeDtypeStruct((batch, *leaf.shape[1:]), leaf.dtype)
    # The file's state is the difference from the first, so that zeros always start a stream.
    origins = {name: leaf for name, leaf in zip(names, first, strict=True) if leaf.any()}

    def call(**given: Array) -> Arrays:
        x, options = _scaled(subject, given, conditioning)
        given |= {name: given[name] + origin for name, origin in origins.items()}
        state = jax.tree.unflatten(structure, [given[name] for name in names])
        if "offset" in given:
            options["offset"] = given["offset"]
        method = _follow if isinstance(model, Autoregressive) else "stream"
        y, state = model.apply(variables, x, state, method=method, **options)
        after = dict(zip(names, jax.tree.leaves(state), strict=True))
        after |= {name: after[name] - origin for name, origin in origins.items()}
        return _outputs(subject, y) | {f"next_{name}": leaf for name, leaf in after.items()}

    return _checked(call, arguments)


class _Sampler(NamedTuple):
    """The state of an autoregressive step, whose newest value is its next input instead."""

    body: PyTree
    started: Array

    @classmethod
    def of(cls, state: ModelState) -> "_Sampler":
        if jax.tree.leaves(state.encoder):
            raise ValueError(
                "cannot export the step of an autoregressive model whose encoder keeps history: "
                "export the whole call"
            )
        return cls(state.body, jnp.zeros(state.features.shape[0], jnp.int32))


def _follow(
    model: Autoregressive,
    previous: Values,
    state: _Sampler,
    conditioning: PyTree = None,
    offset: Array | None = None,
) -> tuple[Prediction, _Sampler]:
    """Predicts what follows each value, as `stream` would ask for the value being sampled."""
    steps = previous.shape[1]
    fed = model.feed(previous, ModelState(state.body, None, jnp.zeros(())))
    has_previous = state.started[:, None] + jnp.arange(steps)[None] > 0
    fed = fed._replace(features=zero_padding(fed.features, has_previous))
    prediction, fed = model.predict(fed, model.condition(conditioning, steps, offset))
    return prediction, _Sampler(fed.body, jnp.ones_like(state.started))


def _require_streaming(subject: Subject, chunk: int, hop: int) -> None:
    if not hasattr(subject.model, "empty_state"):
        raise ValueError(f"a {type(subject.model).__name__} cannot stream: leave chunk out")
    if subject.scaler.order is not None:
        raise ValueError("a permuted task reads its steps out of order: leave chunk out")
    if chunk % hop and hop % chunk:
        raise ValueError(f"a chunk of {chunk} straddles frames: use a factor or multiple of {hop}")


def _hop(subject: Subject, conditioning: PyTree) -> int:
    conditioner = getattr(subject.model, "conditioner", None)
    has_frames = any(part.ndim == 3 for part in jax.tree.leaves(conditioning))
    return conditioner.hop if conditioner is not None and has_frames else 1


def _arguments(
    inputs: AnyArray, conditioning: PyTree, batch: Size, time: Size, frames: Size
) -> Shapes:
    def like(array: AnyArray, *leading: Size) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        return jax.ShapeDtypeStruct((*leading, *array.shape[len(leading) :]), dtype)

    return {"inputs": like(inputs, batch, time)} | {
        f"conditioning_{index}": like(part, batch, frames) if part.ndim == 3 else like(part, batch)
        for index, part in enumerate(jax.tree.leaves(conditioning))
    }


def _scaled(subject: Subject, given: Arrays, conditioning: PyTree) -> tuple[Values, dict[str, Any]]:
    """The inputs and options that the model takes."""
    x = subject.scaler.inputs(given["inputs"])
    if conditioning is None:
        return x, {}
    leaves, structure = jax.tree.flatten(conditioning)
    parts = jax.tree.unflatten(structure, [given[f"conditioning_{i}"] for i in range(len(leaves))])
    return x, {"conditioning": subject.scaler.conditioning(parts)}


def _outputs(subject: Subject, y: PyTree) -> Arrays:
    if isinstance(y, ManyClasses):
        y = Classes(y.logits)
    if isinstance(y, Prediction):
        y = subject.in_raw_units(y)
        return {"prediction": subject.scaler.point(y)} | by_path(y, "_")
    return by_path({"outputs": y}, "_")


def _checked(call: Any, arguments: Shapes) -> Function:
    compiled = jax.jit(call)
    try:
        compiled.trace(**arguments)
    except jax.errors.InconclusiveDimensionOperation as error:
        raise ValueError(
            f"the model branches on its batch size or length ({str(error).splitlines()[0]}): "
            "give it a path for when jax.export.is_symbolic_dim holds"
        ) from error
    return Function(compiled, arguments)
