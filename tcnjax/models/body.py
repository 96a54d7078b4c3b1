"""The contract between a sequence model and everything that trains, decodes or checks it."""

from typing import ClassVar

import flax.linen as nn
from jaxtyping import Array

from tcnjax.arrays import Conditioning, Features, Flags, PyTree


class Body(nn.Module):
    """Maps `(batch, time, channels)` to features of the same length, causally.

    Attributes:
        sequential: Its steps are computed one after another, so only rows can fill a product.
    """

    sequential: ClassVar[bool] = False

    @property
    def receptive_field(self) -> int | None:
        """How many steps one output can depend on, itself included; None if unbounded."""
        raise NotImplementedError

    @property
    def first_width(self) -> int:
        """The width at which tokens are embedded for this body by default."""
        raise NotImplementedError

    @property
    def reads_ahead(self) -> bool:
        """Whether an output depends on later steps after all, which rules out autoregression."""
        return False

    def fitted(self, steps: int) -> "Body":
        """A copy with what was left to the data filled in, from its sequences' length."""
        return self

    def with_field(self, steps: int) -> "Body":
        """The shallowest copy whose outputs see so many steps, if that depends on its depth."""
        return self

    def with_width(self, width: int) -> "Body":
        """A copy whose `first_width` is `width`, and whose other widths are in proportion."""
        raise ValueError(f"a {type(self).__name__} cannot be resized: give it a with_width method")

    def __call__(
        self,
        x: Features,
        *,
        mask: Flags | None = None,
        reset: Flags | None = None,
        conditioning: Conditioning | None = None,
        last: int | None = None,
        train: bool = False,
        row_keys: Array | None = None,
    ) -> Features:
        """Runs a whole sequence.

        Args:
            mask: False on padding. Each run of valid steps gets what it would get alone, and
                padding gets zeros.
            reset: True where a new sequence starts within a row.
            conditioning: `(batch, channels)` for a whole row or `(batch, time, channels)`.
            last: Return only the last so many steps, ending at the last valid one.
            train: Turns dropout on. It needs `rngs={"dropout": key}` or `row_keys`.
            row_keys: A dropout key for each row, for results that do not depend on batching.
        """
        raise NotImplementedError

    def stream(
        self,
        x: Features,
        state: PyTree = None,
        *,
        mask: Flags | None = None,
        reset: Flags | None = None,
        conditioning: Conditioning | None = None,
    ) -> tuple[Features, PyTree]:
        """Runs the next chunk, of any length. Any chunking gives the outputs of `__call__`."""
        raise NotImplementedError

    def empty_state(self, x: Features, *, conditioning: Conditioning | None = None) -> PyTree:
        """What `state=None` stands for, with the fixed shapes that a scan's carry needs."""
        raise NotImplementedError
