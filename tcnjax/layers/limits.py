"""Sizes far above real use, beyond which a slip would exhaust memory before it gave an error."""

import math

import jax

from tcnjax.arrays import require_positive

MOST_NUMBERS = 2**32
MOST_TAPS = 2**12
MOST_LAYERS = 2**12
MOST_HOP = 2**16
LONGEST_FIELD = 2**30


def require_up_to(most: int, **fields: int) -> None:
    require_positive(**fields)
    for name, value in fields.items():
        if value > most:
            raise ValueError(f"{name} must be at most {most:,}, not {value:,}")


def require_room(what: str, shape: tuple[int, ...], fix: str, most: int = MOST_NUMBERS) -> None:
    """An export's symbolic axes count as one."""
    count = math.prod(int(size) for size in shape if not jax.export.is_symbolic_dim(size))
    if count > most:
        raise ValueError(
            f"{what} of shape {shape} would hold {count:,} numbers, past the limit of {most:,}: "
            + fix
        )
