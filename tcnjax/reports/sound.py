"""The waveform and spectrogram of sound files, in memory that does not grow with their length."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tcnjax.data.audio.mel import magnitudes
from tcnjax.data.audio.reading import FULL_SCALE, excerpt, open_sound
from tcnjax.reports.figures import new_figure, png

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_MOST_DRAWN = 8
_COLUMNS = 1000
_BLOCK = 2**16
_WINDOW_SECONDS = 0.032
_QUIETEST_DECIBELS = -100


def draw_sounds(files: Mapping[str, Path]) -> bytes:
    """A PNG of the first few of some mono files, which are given by title."""
    drawn = list(files.items())[:_MOST_DRAWN]
    columns = min(len(drawn), 2)
    rows = -(-len(drawn) // columns)
    figure = new_figure(4 + 4 * columns, 4.4 + 3 * (rows - 1))
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[1, 2] * rows)
    for number, (title, path) in enumerate(drawn):
        row, column = divmod(number, columns)
        above = figure.add_subplot(grid[2 * row, column])
        above.set_title(title, parse_math=False)
        image = _draw(path, above, figure.add_subplot(grid[2 * row + 1, column], sharex=above))
    figure.colorbar(image, ax=figure.axes, label="dB of full scale", aspect=30 * rows, pad=0.02)
    if len(files) > len(drawn):
        figure.suptitle(f"The first {len(drawn)} of {len(files):,}")
    return png(figure)


def _draw(path: Path, above: "Axes", below: "Axes") -> "AxesImage":
    """A column shows the range of its samples, and the spectrum around its middle."""
    with open_sound(path) as file:
        rate, size = file.samplerate, round(file.samplerate * _WINDOW_SECONDS)
        edges = np.linspace(0, file.frames, min(_COLUMNS, file.frames) + 1).astype(int)
        ranges, windows = [], []
        for start, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            file.seek(start)
            blocks = file.blocks(_BLOCK, frames=stop - start, dtype="int16")
            lows, highs = zip(*((block.min(), block.max()) for block in blocks), strict=True)
            ranges.append((min(lows), max(highs)))
            first = (start + stop - size) // 2
            file.seek(max(first, 0))
            windows.append(excerpt(file.read(size, "int16"), min(first, 0), size))
    low, high = np.transpose(ranges) / FULL_SCALE
    above.fill_between(edges[:-1] / rate, low, high, color="C0", linewidth=0.6)
    limit = 1.1 * max(-low.min(), high.max(), 1e-3)
    above.set(ylabel="amplitude", ylim=(-limit, limit))
    above.tick_params(labelbottom=False)
    above.spines[["top", "right"]].set_visible(False)
    # Under a Hann window, a sine at full scale peaks at a quarter of the window's size.
    decibels = 20 * np.log10(magnitudes(np.stack(windows)).T / (size / 4) + 1e-9)
    below.set(xlabel="seconds", ylabel="Hz")
    return below.imshow(
        decibels,
        "magma",
        vmin=_QUIETEST_DECIBELS,
        vmax=0,
        origin="lower",
        aspect="auto",
        extent=(0, edges[-1] / rate, 0, rate / 2),
    )
