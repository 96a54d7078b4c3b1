"""The temporal convolutional network of Bai, Kolter and Koltun (2018)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from functools import reduce
from typing import Any, Literal

import jax.numpy as jnp

from tcnjax.arrays import Features, require_positive
from tcnjax.layers.blocks import Block, TCNBlock
from tcnjax.models.stack import Stack, shallowest


class TCN(Stack):
    """Residual blocks of two dilated convolutions each. `Stack` describes the other options.

    With `skip`, a 1x1 convolution of every earlier block's branch is added to the output, before
    a last activation. With `skip="sum"`, the output is the plain sum of all the branches.

    >>> TCN(channels=(25,) * 8, kernel_size=7).receptive_field
    3061

    Attributes:
        channels: The width of each level. The last is the width of the output.
        projection: The width of a last 1x1 convolution, for use without a head.
    """

    channels: tuple[int, ...]
    _: KW_ONLY
    kernel_size: int = 3
    gated: bool = False
    skip: bool | Literal["sum"] = False  # type: ignore[assignment]
    projection: int | None = None
    block: type[Block] = TCNBlock

    def __post_init__(self) -> None:
        if isinstance(self.channels, int):
            raise ValueError(
                f"channels gives a width for each level, such as ({self.channels},) * 4; "
                "or let TCN.covering choose the depth"
            )
        object.__setattr__(self, "channels", tuple(self.channels))
        if self.skip not in (False, True, "sum"):
            raise ValueError(f'skip is True, False or "sum", not {self.skip!r}')
        if self.skip == "sum" and len(set(self.channels)) > 1:
            raise ValueError(f'skip="sum" needs one width, not {self.channels}: use skip=True')
        if self.projection is not None:
            require_positive(projection=self.projection)
        super().__post_init__()

    @classmethod
    def covering(cls, history: int, channels: int = 32, **options: Any) -> "TCN":
        """The shallowest TCN of one width whose receptive field is at least `history`.

        >>> len(TCN.covering(784, channels=25, kernel_size=7).channels)
        7
        """
        return shallowest(lambda levels: cls((channels,) * levels, **options), history)

    @property
    def widths(self) -> tuple[int, ...]:
        return self.channels

    def with_width(self, width: int) -> "TCN":
        return self.clone(channels=self._scaled(self.channels, width))

    def _with_levels(self, levels: int) -> "TCN":
        return self.clone(channels=(self.first_width,) * levels, dilations=None)

    def _combine(self, x: Features, skips: Sequence[Features]) -> Features:
        if self.skip == "sum":
            x = reduce(jnp.add, skips)
        elif self.skip:
            if len(skips) > 1:
                x += self.pointwise(x.shape[2], "skip")(jnp.concatenate(skips[:-1], axis=2))
            x = self.activate(x)
        return self.pointwise(self.projection, "projection")(x) if self.projection else x

    @property
    def _reads_last_output(self) -> bool:
        return self.skip != "sum"
