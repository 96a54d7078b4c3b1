"""Batches of windows, each from within one file."""

from collections.abc import Sequence

import numpy as np

from tcnjax.batch import Batch
from tcnjax.data.audio import mel
from tcnjax.data.audio.format import Format
from tcnjax.data.audio.reading import FULL_SCALE, excerpt
from tcnjax.data.audio.splits import Span
from tcnjax.data.examples import Examples

_OPENING_SHARE = 0.1
_MOST_OPENINGS = 16


class SoundWindows(Examples):
    """Windows of `length` samples, of which the format's `context` are not scored.

    Evaluation scores every sample exactly once. Silence stands before and after a file, so no
    batch needs a mask, and the model learns how a sound begins.
    """

    def __init__(
        self,
        spans: Sequence[Span],
        form: Format,
        length: int,
        polarity: bool = False,
        gain: float = 0.0,
    ) -> None:
        self.spans, self.form, self.length = spans, form, length
        self._polarity, self._gain = polarity, gain
        self._scored = length - form.context
        self._sizes = np.array([span.stop - span.start for span in spans])
        self._counts = -(-self._sizes // self._scored)
        self._firsts = np.cumsum(self._counts) - self._counts
        # Every generated sound starts from silence, which a file shows only once. So its opening
        # trains more often, though not so often that a long file's is learned by heart.
        once = 1 / (self._counts + 1)
        self._extra_openings = np.minimum(_OPENING_SHARE, _MOST_OPENINGS * once) - once

    def __len__(self) -> int:
        return int(self._counts.sum())

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        form, chosen = self.form, indices[rows]
        which = np.searchsorted(self._firsts, chosen, side="right") - 1
        spans, places = [self.spans[i] for i in which], chosen - self._firsts[which]
        offsets, factors = places * self._scored, np.ones(len(spans))
        if rng is not None:
            shift, opening, loudness, sign = rng.random((4, len(indices)))[:, rows]
            offsets = self._offsets(which, (places + shift) / self._counts[which])
            offsets[opening < self._extra_openings[which]] = 0
            factors = self._factors(spans, loudness, sign)
        before, after = mel.margins(form.hop) if form.mels else (0, 0)
        lead, size = form.context + before, before + self.length + after
        pairs = zip(spans, offsets, strict=True)
        samples = np.stack([excerpt(s.clip.samples, s.start + at - lead, size) for s, at in pairs])
        samples = samples * factors[:, None].astype(np.float32)
        values = form.encode(samples[:, before : before + self.length])
        frames = mel.log_mel(samples, form.sample_rate, form.mels, form.hop) if form.mels else None
        inside = np.arange(self._scored) < (self._sizes[which] - offsets)[:, None]
        return Batch(
            values,
            values[:, form.context :],
            inside.astype(np.float32),
            conditioning=form.conditioning(np.array([span.speaker for span in spans]), frames),
        )

    def _offsets(self, which: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Where scoring starts in each span, on a frame boundary.

        Windows that would hang over an end are moved inside. They then hold no padding, and the
        first and last samples still train as often as those in the middle.
        """
        sizes, hop = self._sizes[which], self.form.hop
        frames = (fractions * (sizes + self._scored) - self._scored) // hop
        last = np.maximum(-((self._scored - sizes) // hop), 0)
        return frames.clip(0, last).astype(int) * hop

    def _factors(self, spans: list[Span], loudness: np.ndarray, sign: np.ndarray) -> np.ndarray:
        headroom = FULL_SCALE / np.array([span.clip.peak for span in spans])
        factors = np.minimum(10 ** ((2 * loudness - 1) * self._gain / 20), headroom)
        return np.where(self._polarity & (sign < 0.5), -factors, factors)
