"""A model's predictions for sequences of any length, in memory that does not grow with it."""

import collections
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array

from tcnjax.arrays import PyTree
from tcnjax.disk_arrays import Excerpt
from tcnjax.heads import Prediction
from tcnjax.models import Model

STEPS_A_CALL = 2**13

Outputs = dict[str, np.ndarray]


class Piece(NamedTuple):
    """Outputs from step `start` of a sequence on. If it gets just one, their length is one."""

    sequence: int
    start: int
    outputs: Outputs


class _Features(nn.Module):
    """Stands in for a head, so that a readout can span many calls."""

    def __call__(self, features: Array) -> Array:
        return features


class Predictor:
    """Each sequence gets what one call on the whole of it would give.

    Short sequences are batched. A long one is streamed, or if the model reads ahead, cut into
    windows that overlap by its receptive field.

    Args:
        encode: From raw steps to the model's inputs. Only a sequence of up to `STEPS_A_CALL`
            steps is sure to come whole.
        describe: The arrays to keep of a prediction. It is compiled with the model.
    """

    def __init__(
        self,
        model: Model,
        variables: PyTree,
        encode: Callable[[np.ndarray], np.ndarray],
        describe: Callable[[Prediction], dict[str, Array]],
    ) -> None:
        self._model, self._variables, self._encode = model, jax.device_put(variables), encode
        self._pools = model.readout != "every"
        stepwise: Any = model.clone(head=_Features(), readout="every") if self._pools else model
        whole: Any = model

        def of_steps(y: Any) -> Any:
            return {"features": y} if self._pools else describe(y)

        def stream(variables: PyTree, x: Array, state: PyTree) -> tuple[Any, PyTree]:
            y, state = stepwise.apply(variables, x, state, method="stream")
            return of_steps(y), state

        self._stream = jax.jit(stream)
        self._whole = jax.jit(lambda v, x, mask: describe(whole.apply(v, x, mask=mask)))
        self._window = jax.jit(lambda v, x: of_steps(stepwise.apply(v, x)))
        head = functools.partial(whole.apply, method=lambda model, features: model.head(features))
        self._head = jax.jit(lambda v, features: describe(head(v, features)))

    def with_encoding(self, encode: Callable[[np.ndarray], np.ndarray]) -> "Predictor":
        """Shares what has been compiled."""
        twin = copy.copy(self)
        twin._encode = encode
        return twin

    def __call__(self, sequences: Sequence[Excerpt]) -> Iterator[Piece]:
        """Sequences come in any order, and the pieces of each in its own."""
        short = {at: len(each) for at, each in enumerate(sequences) if len(each) <= STEPS_A_CALL}
        for steps, members in _by_padded_length(short).items():
            rows = STEPS_A_CALL // steps
            for first in range(0, len(members), rows):
                yield from self._batched(sequences, members[first : first + rows], rows, steps)
        for index, sequence in enumerate(sequences):
            if index not in short:
                parts = self._windowed if self._model.body.reads_ahead else self._streamed
                pieces = (Piece(index, *part) for part in parts(sequence))
                yield from [self._pooled(pieces, len(sequence))] if self._pools else pieces

    def _batched(
        self, sequences: Sequence[Excerpt], members: list[int], rows: int, steps: int
    ) -> Iterator[Piece]:
        inputs = [self._encode(sequences[index][:]) for index in members]
        x = np.zeros((rows, steps, *inputs[0].shape[1:]), inputs[0].dtype)
        mask = np.zeros((rows, steps), bool)
        for row, each in enumerate(inputs):
            x[row, : len(each)], mask[row, : len(each)] = each, True
        mask[len(inputs) :] = True
        outputs = jax.device_get(self._whole(self._variables, x, mask))
        for row, (index, each) in enumerate(zip(members, inputs, strict=True)):
            key = slice(row, row + 1) if self._pools else (row, slice(len(each)))
            yield Piece(index, 0, {name: array[key] for name, array in outputs.items()})

    def _streamed(self, sequence: Excerpt) -> Iterator[tuple[int, Outputs]]:
        state, running = None, []
        for start in range(0, len(sequence), STEPS_A_CALL):
            x = self._encode(sequence[start : start + STEPS_A_CALL])
            padded = np.pad(x, [(0, STEPS_A_CALL - len(x))] + [(0, 0)] * (x.ndim - 1))
            outputs, state = self._stream(self._variables, padded[None], state)
            running.append((start, outputs, slice(len(x))))
            if len(running) > 1:  # The next chunk is read while this one is computed.
                yield _fetched(*running.pop(0))
        yield _fetched(*running.pop())

    def _windowed(self, sequence: Excerpt) -> Iterator[tuple[int, Outputs]]:
        field = self._model.body.receptive_field or len(sequence)
        stride = max(STEPS_A_CALL, 4 * field)
        length = min(stride + 2 * field, len(sequence))
        for start in range(0, len(sequence), stride):
            first = min(max(start - field, 0), len(sequence) - length)
            x = self._encode(sequence[first : first + length])
            outputs = self._window(self._variables, x[None])
            yield _fetched(start, outputs, slice(start - first, start - first + stride))

    def _pooled(self, pieces: Iterator[Piece], steps: int) -> Piece:
        total: Any = 0.0
        for piece in pieces:
            features = piece.outputs["features"]
            total = total + features.sum(axis=0, keepdims=True, dtype=np.float64)
        pooled = features[-1:] if self._model.readout == "last" else total / steps
        outputs = self._head(self._variables, pooled.astype(features.dtype))
        return Piece(piece.sequence, 0, jax.device_get(outputs))


def _fetched(start: int, outputs: dict[str, Array], steps: slice) -> tuple[int, Outputs]:
    return start, {name: np.asarray(array)[0, steps] for name, array in outputs.items()}


def _by_padded_length(lengths: dict[int, int]) -> dict[int, list[int]]:
    """Powers of two, a factor of four apart, so that few shapes are compiled."""
    longest = 1 << (max([*lengths.values(), 32]) - 1).bit_length()
    groups = collections.defaultdict(list)
    for index, length in lengths.items():
        padded = longest
        while padded >= 4 * max(length, 32):
            padded //= 4
        groups[padded].append(index)
    return groups
