"""Lone values far beyond any other change, such as a 9999, which the model reads as missing."""

import numpy as np

_SPIKE, _USUAL_RANK = 20, 5
"""So many times the fifth largest change, which three spikes would be among."""


def lone_spikes(values: np.ndarray, seasons: tuple[int, ...]) -> np.ndarray:
    """Where `(series, time)` has one. Two that lie a season apart are a pattern, and stay."""
    spikes, changes = np.zeros(values.shape, bool), np.nan_to_num(np.diff(values))
    if changes.shape[1] <= _USUAL_RANK:
        return spikes
    usual = np.partition(np.abs(changes), -_USUAL_RANK, axis=1)[:, -_USUAL_RANK, None]
    there, back = changes[:, :-1], changes[:, 1:]
    heights = np.where(there * back < 0, np.minimum(np.abs(there), np.abs(back)), 0)
    spikes[:, 1:-1] = (heights > _SPIKE * usual) & (usual > 0)
    paired = np.zeros_like(spikes)
    for season in seasons:
        both = spikes[:, season:] & spikes[:, :-season]
        paired[:, season:] |= both
        paired[:, :-season] |= both
    return spikes & ~paired
