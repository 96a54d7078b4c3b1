"""Winograd's F(2, 3): two outputs of a three-tap filter from four products instead of six.

See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016. Larger tiles save
more, but their outputs read later steps and rely on these cancelling. This one is exactly causal.
"""

import jax.numpy as jnp

from tcnjax.arrays import Features, Kernel


def pays(x: Features, kernel: Kernel, dilation: int) -> bool:
    """Whether the products saved outweigh the additions and the padding to whole tiles."""
    (rows, steps, _), (taps, *widths) = x.shape, kernel.shape
    return taps == 3 and min(widths) >= 192 and rows * steps >= 256 and steps >= 8 * dilation


def convolve(x: Features, kernel: Kernel, dilation: int) -> Features:
    rows, steps, width = x.shape
    # Steps that lie `dilation` apart form a sequence of their own, so the phase is a batch axis.
    padded = jnp.pad(x, ((0, 0), (2 * dilation, -steps % (2 * dilation)), (0, 0)))
    even, odd = jnp.unstack(padded.reshape(rows, -1, 2, dilation, width), axis=2)
    x0, x1, x2, x3 = even[:, :-1], odd[:, :-1], even[:, 1:], odd[:, 1:]
    w0, w1, w2 = jnp.unstack(kernel)
    shared = (x1 + x2) @ ((w0 + w1 + w2) / 2)
    opposed = (x2 - x1) @ ((w0 - w1 + w2) / 2)
    y = jnp.stack([shared + opposed + (x0 - x2) @ w0, shared - opposed + (x3 - x1) @ w2], axis=2)
    return y.reshape(rows, -1, kernel.shape[2])[:, :steps]
