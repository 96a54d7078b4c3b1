"""Figures that need no screen and leave the user's own pyplot state alone."""

import io
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # Slow to import, so not before training has begun.

    figure = Figure(figsize=(width, height), layout="constrained")
    # Without pyplot, a notebook would show only its name.
    figure._repr_png_ = partial(png, figure)  # type: ignore[attr-defined]
    return figure


def png(figure: "Figure") -> bytes:
    return saved(figure, "png")


def saved(figure: "Figure", kind: str) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, dpi=130, format=kind)
    return picture.getvalue()
