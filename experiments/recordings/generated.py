"""Recordings whose truth is known, because they are made up."""

import numpy as np

Arrays = dict[str, np.ndarray]

LAG, SHARE = 200, 0.02


def delayed(seed: int, width: int, count: int = 40, steps: int = 4000) -> Arrays:
    """A spike in one of three noisy channels makes `width` steps "alarm", `LAG` steps later."""
    rng = np.random.default_rng(seed)
    spikes = rng.random((count, steps)) < SHARE / width
    x = rng.normal(size=(count, steps, 3)).astype(np.float32)
    x[..., 0] += 8 * spikes
    so_far = np.pad(spikes, [(0, 0), (LAG + width, 0)]).cumsum(axis=1)
    return {"x": x, "y": np.where(so_far[:, width:-LAG] > so_far[:, :steps], "alarm", "calm")}


def fingerprints(seed: int, groups: int = 400, each: int = 5) -> Arrays:
    """Each group has offsets that give it away, and one of two labels, drawn apart from them."""
    rng = np.random.default_rng(seed)
    group = np.arange(groups).repeat(each)
    x = rng.normal(size=(groups, 1, 16))[group] + rng.normal(0, 0.3, (len(group), 32, 16))
    return {"x": x.astype(np.float32), "y": rng.permutation(groups)[group] % 2, "group": group}
