"""Marks what goes into and comes out of each Linen module, so that a trace shows where they are."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array

from tcnjax.arrays import PyTree
from tcnjax.heads import Head
from tcnjax.layers.sequences import align_right
from tcnjax.models import Body, Model

Role = Literal["source", "entry", "exit", "carry"]

_PREFIX = "tcnjax"
_CONTAINERS = (Model, Body, Head, nn.Sequential)


class Mark(NamedTuple):
    """`usual` is whether a probe looks at this layer unless it is told which."""

    role: Role
    layer: str
    usual: bool = True

    def put_on(self, array: Array) -> Array:
        return checkpoint_name(array, f"{_PREFIX}:{self.role}:{self.usual:d}:{self.layer}")

    @classmethod
    def read(cls, name: str) -> "Mark | None":
        parts: Any = name.split(":", 3)
        return cls(parts[1], parts[3], parts[2] == "1") if parts[0] == _PREFIX else None


SOURCE = Mark("source", "input")


class _Open(NamedTuple):
    """A module that is running, and whether that is its `__call__` yet."""

    path: tuple[str, ...]
    layer: str
    is_layer: bool
    called: bool


@dataclasses.dataclass
class Marker:
    """An interceptor of Linen's methods.

    Attributes:
        tokens: Their shape, until the module that embeds them has been found.
        every_step: Whether bodies must forgo `last=n`, so that each layer has all the steps.
    """

    tokens: tuple[int, ...] | None
    every_step: bool
    _calls: int = 0
    _open: list[_Open] = dataclasses.field(default_factory=list)

    def __call__(self, method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        module, called = context.module, context.method_name == "__call__"
        if self.every_step and called and isinstance(module, Body):
            method = _with_every_step(method, module)
        if module.scope is None:
            return method(*args, **kwargs)
        # Other methods, superclasses and lifted transforms all enter the same module again.
        again = list(itertools.takewhile(lambda o: o.path == module.path, reversed(self._open)))
        outer = self._open[: len(self._open) - len(again)]
        layer = "/".join(filter(None, [outer[-1].layer, module.name])) if outer else ""
        # Such a body moves each row's steps before its layers see them.
        shifts = getattr(module, "class_token", False) and kwargs.get("mask") is not None
        is_layer = bool(outer) and (shifts or not isinstance(module, _CONTAINERS))
        self._open.append(_Open(module.path, layer, is_layer, called))
        try:
            if not called or any(entry.called for entry in again):
                return method(*args, **kwargs)
            if isinstance(module, nn.RNNCellBase):
                return _mark_carry(method(*args, **kwargs), layer)
            outermost = is_layer and not any(entry.is_layer for entry in outer)
            usual = outermost and bool(module.variables.get("params"))
            return self._mark_call(method, args, kwargs, Mark("exit", layer, usual))
        finally:
            self._open.pop()

    def _mark_call(self, method: Callable, args: tuple, kwargs: dict, mark: Mark) -> Any:
        first = args[0] if args and isinstance(args[0], jax.Array | np.ndarray) else None
        if _is_real(first):  # Attention takes the same array as its queries and its keys.
            entry = mark._replace(role="entry").put_on(jnp.asarray(first))
            args = tuple(entry if arg is first else arg for arg in args)
            kwargs = {name: entry if arg is first else arg for name, arg in kwargs.items()}
        self._calls = calls = self._calls + 1
        output = method(*args, **kwargs)
        features = next(filter(_is_real, jax.tree.leaves(output)), None)
        if features is None:
            return output
        marked = mark.put_on(features)
        reads_tokens = first is not None and not _is_real(first) and first.shape == self.tokens
        # A module that calls others has done more than embed.
        if reads_tokens and calls == self._calls and features.shape[:2] == args[0].shape[:2]:
            marked, self.tokens = SOURCE.put_on(marked), None
        return _replace(output, features, marked)


def _mark_carry(output: PyTree, layer: str) -> PyTree:
    """A cell returns its carry first. An LSTM's is its cell state and its hidden state."""
    leaves = jax.tree.leaves(output[0])
    names = {1: ["hidden"], 2: ["cell", "hidden"]}.get(len(leaves), range(len(leaves)))
    for name, leaf in zip(names, leaves, strict=True):
        output = _replace(output, leaf, Mark("carry", f"{layer}/{name}".lstrip("/")).put_on(leaf))
    return output


def _with_every_step(method: Callable, body: Body) -> Callable:
    def call(*args: Any, last: int | None = None, **options: Any) -> Array:
        if last is None or getattr(body, "class_token", False):
            return method(*args, last=last, **options)
        y, mask = method(*args, **options), options.get("mask")
        return (y if mask is None else align_right(y, mask))[:, -last:]

    return call


def _replace(tree: PyTree, old: Array, new: Array) -> PyTree:
    return jax.tree.map(lambda leaf: new if leaf is old else leaf, tree)


def _is_real(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)
