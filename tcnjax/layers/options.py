"""The options that a stack hands down to its blocks, and the layers that are made with them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import flax.linen as nn
from flax.typing import Initializer

from tcnjax.arrays import Features
from tcnjax.layers.conv import fan_in_uniform, pointwise, relu
from tcnjax.layers.dropout import DropoutKind, require_dropout

ACTIVATIONS: dict[str, Callable] = {
    "relu": relu,
    "gelu": partial(nn.gelu, approximate=False),
    "linear": lambda x: x,
    **{
        name: getattr(nn, name) for name in ("leaky_relu", "elu", "selu", "silu", "tanh", "sigmoid")
    },
}


class Options(nn.Module, kw_only=True):
    """What a `Stack` and each of its blocks have in common.

    Attributes:
        dropout: The rate in training.
        dropout_kind: Drop whole channels, as the TCN paper does, or elements, as its code does.
        residual: Whether blocks add their input to their output.
        activation: A name in `ACTIVATIONS`, or any function of one step's channels.
        norm: "layer" normalizes each step's channels after every dilated convolution.
        separable: Dilated convolutions filter each channel alone, and a 1x1 then mixes them.
        kernel_init: Like `bias_init`, `dtype` and `param_dtype`, as in Flax, for every layer.
    """

    dropout: float = 0.0
    dropout_kind: DropoutKind = "channel"
    residual: bool = True
    activation: str | Callable = "relu"
    norm: Literal["layer"] | None = None
    norm_epsilon: float = 1e-5
    separable: bool = False
    kernel_init: Initializer = fan_in_uniform
    bias_init: Initializer = nn.initializers.zeros
    dtype: str | Any | None = None
    param_dtype: str | Any = "float32"

    @nn.nowrap
    def activate(self, x: Features) -> Features:
        given = self.activation
        return (ACTIVATIONS[given] if isinstance(given, str) else given)(x)

    @nn.nowrap
    def pointwise(self, features: int, name: str, use_bias: bool = True) -> nn.Dense:
        """A 1x1 convolution."""
        return pointwise(features, name, use_bias, **self.numerics)

    @property
    def numerics(self) -> dict[str, Any]:
        """The keywords that `CausalConv` and Flax's layers share."""
        return {n: getattr(self, n) for n in ("kernel_init", "bias_init", "dtype", "param_dtype")}

    @nn.nowrap
    def _require_options(self) -> None:
        require_dropout(self.dropout, self.dropout_kind)
        if not callable(self.activation) and self.activation not in ACTIVATIONS:
            raise ValueError(
                f"activation is a function or one of {', '.join(ACTIVATIONS)}, "
                f"not {self.activation!r}"
            )
        if self.norm not in (None, "layer"):
            raise ValueError(
                f'norm is "layer" or None, not {self.norm!r}: batch normalization would read the '
                "future in training, and weight normalization is tcnjax.weight_norm"
            )
        if not self.norm_epsilon > 0:
            raise ValueError(f"norm_epsilon must be more than 0, not {self.norm_epsilon}")
