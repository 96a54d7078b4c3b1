"""The two memory tasks of the TCN paper, and a textbook signal."""

import dataclasses
import math

import numpy as np

from tcnjax.arrays import require_positive
from tcnjax.batch import Batch
from tcnjax.data.examples import Arrays
from tcnjax.data.source import Codec, DataConfig, Source
from tcnjax.heads import Categorical, SquaredError

MAX_STEPS = 10**9
"""The most steps that one split may hold; a split is made in memory."""
_DIGITS = 10


@dataclasses.dataclass(frozen=True)
class Synthetic(DataConfig):
    """Three fixed sets, each drawn from a random stream of its own."""

    length: int = 200
    train_size: int = 50_000
    validation_size: int = 1_000
    test_size: int = 1_000

    def __post_init__(self) -> None:
        require_positive(**{f.name: getattr(self, f.name) for f in dataclasses.fields(Synthetic)})
        if (steps := self.length * max(self._sizes.values())) > MAX_STEPS:
            raise ValueError(
                f"a split of {steps:,} steps is past the limit of {MAX_STEPS:,}: "
                "use fewer or shorter sequences"
            )

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        raise NotImplementedError

    def splits(self, seed: int) -> dict[str, Arrays]:
        rngs = np.random.default_rng(seed).spawn(3)
        sizes = zip(self._sizes.items(), rngs, strict=True)
        return {name: Arrays(self.draw(rng, count)) for (name, count), rng in sizes}

    @property
    def _sizes(self) -> dict[str, int]:
        return {
            "train": self.train_size,
            "validation": self.validation_size,
            "test": self.test_size,
        }


@dataclasses.dataclass(frozen=True)
class Adding(Synthetic):
    """Uniform numbers in one channel, and two marks in the other: give the sum of the marked."""

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        if self.length < 2:
            raise ValueError("the adding task marks two steps: use a length of 2 or more")
        inputs = np.zeros((count, self.length, 2), np.float32)
        inputs[..., 0] = rng.random((count, self.length), np.float32)
        first = rng.integers(self.length, size=count)
        second = (first + rng.integers(1, self.length, size=count)) % self.length
        rows, marks = np.arange(count)[:, None], np.stack([first, second], axis=1)
        inputs[rows, marks, 1] = 1
        sums = inputs[rows, marks, 0].sum(axis=1, keepdims=True)
        return Batch(inputs, sums, np.ones(count, np.float32))

    def load(self, seed: int, codec: Codec | None = None) -> Source:
        return Source(self.splits(seed), SquaredError(1), readout="last")


@dataclasses.dataclass(frozen=True)
class Copy(Synthetic):
    """Ten digits from 1 to 8, `length - 1` zeros and eleven nines: end by repeating the digits."""

    length: int = 1000
    train_size: int = 10_000

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        digits = rng.integers(1, 9, size=(count, _DIGITS))
        inputs = np.zeros((count, self.length + 2 * _DIGITS, 1), np.float32)
        inputs[:, :_DIGITS, 0] = digits
        inputs[:, -_DIGITS - 1 :] = 9
        targets = np.zeros(inputs.shape[:2], np.int32)
        targets[:, -_DIGITS:] = digits
        return Batch(inputs, targets, np.broadcast_to(np.float32(1), targets.shape))

    def load(self, seed: int, codec: Codec | None = None) -> Source:
        recalled = _DIGITS / (self.length + 2 * _DIGITS)
        nll = recalled * math.log(8)
        guessing = {"loss": nll, "nll": nll, "accuracy": 1 - recalled * 7 / 8}
        return Source(self.splits(seed), Categorical(10), baseline=("memoryless", guessing))


@dataclasses.dataclass(frozen=True)
class Sine(DataConfig):
    """`sin(2πt/40) + 0.5 sin(2πt/11)` plus Gaussian noise: predict each step from those before.

    Training sees one draw of `length` steps. Validation and test have fresh noise.

    Attributes:
        prompt: The steps that are only context: in every split, and for the roll-out.
        rollout: The steps to generate after them.
    """

    length: int = 800
    noise: float = 0.05
    prompt: int = 64
    rollout: int = 120

    def __post_init__(self) -> None:
        require_positive(length=self.length, prompt=self.prompt, rollout=self.rollout)
        if not self.prompt + self.rollout <= self.length <= 10**7 or not 0 <= self.noise < math.inf:
            raise ValueError("length must be from prompt + rollout to 10**7, and noise 0 or more")

    def load(self, seed: int, codec: Codec | None = None) -> Source:
        t = np.arange(self.length)[None, :, None]
        clean = np.sin(2 * np.pi * t / 40) + 0.5 * np.sin(2 * np.pi * t / 11)
        draws = {"train": 1, "validation": 4, "test": 16}
        splits = {}
        for (name, count), rng in zip(
            draws.items(), np.random.default_rng(seed).spawn(3), strict=True
        ):
            x = (clean + rng.normal(0, self.noise, (count, self.length, 1))).astype(np.float32)
            scored = x[:, self.prompt :]
            splits[name] = Arrays(Batch(x, scored, np.ones(scored.shape[:2], np.float32)))
        prompt, following, _ = np.split(
            splits["train"].everything.inputs[0], [self.prompt, self.prompt + self.rollout]
        )
        return Source(splits, SquaredError(1), "next", rollout=(prompt, following))
