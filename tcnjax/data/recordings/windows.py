"""The recordings of one split as windows of one length."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tcnjax.batch import Batch
from tcnjax.data.examples import Examples, padded
from tcnjax.data.recordings.format import Format
from tcnjax.data.recordings.recorded import Recording, all_targets, is_known

_SAMPLE = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class RecordingWindows(Examples):
    """Training windows start at random. Evaluation scores each labelled step exactly once.

    Attributes:
        context: The steps before and after a scored one that must lie within its window, unless
            the recording ends there.
        units: The scale and shift of real targets.
        balance: A class weighs in training as its share to the minus this power.
        jitter: In training, each channel of a classified recording is shifted at random, by this
            share of how much its mean varies within a class anyway.
    """

    recordings: Sequence[Recording]
    form: Format
    length: int
    context: tuple[int, int] = (0, 0)
    units: tuple[np.ndarray, np.ndarray] | None = None
    balance: float = 0.0
    jitter: float = 0.0

    def __len__(self) -> int:
        return len(self._tiles)

    def take(self, indices: np.ndarray, rows: slice, rng: np.random.Generator | None) -> Batch:
        tiles, (before, after) = self._tiles[indices], self.context
        if rng is not None:
            tiles[:, 1] += rng.integers(-(self._stride // 2), self._stride // 2 + 1, len(tiles))
        which, starts = tiles[rows].T
        sizes = self._sizes[which]
        firsts = np.clip(starts - before, 0, np.maximum(sizes - self.length, 0))
        places = firsts[:, None] + np.arange(self.length)
        valid = places < sizes[:, None]
        spans = [
            (self.recordings[at], slice(first, first + self.length))
            for at, first in zip(which, firsts.tolist(), strict=True)
        ]
        raw = [each.x[span] for each, span in spans]
        if rng is not None and self.jitter and self.form.classes and not self.form.per_step:
            draws = rng.normal(0, self.jitter, (len(indices), len(self.form.mean)))[rows]
            raw = [each + shift for each, shift in zip(raw, draws * self._drift, strict=True)]
        x = padded(self.form.inputs(np.concatenate(raw)), valid)
        if self.form.per_step:
            y = padded(np.concatenate([each.y[span] for each, span in spans]), valid)
            low, high = starts, starts + self._stride
            if rng is not None:
                end = firsts + self.length
                low, high = firsts + before * (firsts > 0), end - after * (end < sizes)
            scored = valid & (places >= low[:, None]) & (places < high[:, None]) & is_known(y)
        else:
            y = np.concatenate([each.y for each, _ in spans])
            scored = is_known(y)
        targets, weights = self._targets(y, scored, rng is not None)
        return Batch(x, targets, weights, valid if self._masks else None)

    def _targets(self, y: np.ndarray, scored: np.ndarray, training: bool) -> tuple:
        if self.units is not None:
            y = np.where(scored[..., None], (y - self.units[1]) / self.units[0], 0)
            return y.astype(np.float32), scored.astype(np.float32)
        scored = scored & (y < len(self.form.classes or ()))  # New data may have other classes.
        y = np.where(scored, y, 0)
        return y, (scored * self._class_weights[y] if training else scored).astype(np.float32)

    @functools.cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(recording.x) for recording in self.recordings])

    @functools.cached_property
    def _masks(self) -> bool:
        return bool(self._sizes.min() < self.length)

    @property
    def _stride(self) -> int:
        return self.length - sum(self.context)

    @functools.cached_property
    def _tiles(self) -> np.ndarray:
        """The recording and the first scored step of each window that has a target."""
        tiles = []
        for at, (_, x, y) in enumerate(self.recordings):
            known, starts = is_known(y), range(0, len(x), self._stride)
            if self.form.per_step:
                tiles += [(at, s) for s in starts if known[s : s + self._stride].any()]
            elif known.all():
                tiles += [(at, start) for start in starts]
        return np.array(tiles).reshape(-1, 2)

    @functools.cached_property
    def _drift(self) -> np.ndarray:
        """Each channel's standard deviation of the mean of a window, within a class."""
        sample = [each for each in self.recordings if is_known(each.y).all()]
        sample = sample[:: -(-len(sample) // _SAMPLE)]
        windows = (self.form.inputs(each.x[: self.length]) for each in sample)
        means = np.array([x.mean(axis=0) for x in windows])[:, : len(self.form.mean)]
        y = all_targets(sample)
        for label in np.unique(y):
            means[y == label] -= means[y == label].mean(axis=0)
        return means.std(axis=0) * self.form.scale

    @functools.cached_property
    def _class_weights(self) -> np.ndarray:
        y = all_targets(self.recordings)
        if not self.form.per_step:
            y = y[self._tiles[:, 0]]
        counts = np.bincount(y[is_known(y)], minlength=len(self.form.classes or ()))
        return np.maximum(counts, 1) ** -self.balance
