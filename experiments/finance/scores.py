"""Accuracy and F1 with their intervals, and the table of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

type Scores = dict[str, Any]

ABRUPT = 1.5
"""A day of abrupt change moves by at least so many percent."""

_DRAWS = 2000


def score(calls: np.ndarray, returns: np.ndarray) -> Scores:
    """`calls` are `(seeds, days)`, and True for a rise."""
    abrupt = np.abs(returns) >= ABRUPT
    scores = _with_intervals(calls, returns > 0)
    on_abrupt = _with_intervals(calls[:, abrupt], returns[abrupt] > 0) if abrupt.any() else None
    return scores | {"says_up": float(calls.mean()), "seeds": len(calls), "abrupt": on_abrupt}


def table(results: Mapping[str, Scores]) -> str:
    lines = [
        "| model | accuracy | F1 | abrupt days: accuracy | F1 | says up |",
        "| --- | ---: | ---: | ---: | ---: | ---: |",
    ]
    for name, overall in results.items():
        cells = [
            _cell(part, m) for part in (overall, overall["abrupt"]) for m in ("accuracy", "f1")
        ]
        lines.append(f"| {name} | {' | '.join(cells)} | {100 * overall['says_up']:.0f} |")
    return "\n".join(lines)


def _cell(scores: Scores | None, metric: str) -> str:
    if scores is None:
        return "no such days"
    low, high = scores[f"{metric}_interval"]
    return f"{100 * scores[metric]:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def _with_intervals(calls: np.ndarray, rose: np.ndarray) -> Scores:
    """A 95% bootstrap. The seeds of a draw share its days, as they share the real ones."""
    rng, (seeds, days) = np.random.default_rng(0), calls.shape
    drawn_days = rng.integers(days, size=(_DRAWS, 1, days))
    drawn_seeds = rng.integers(seeds, size=(_DRAWS, seeds, 1))
    draws = _metrics(calls[drawn_seeds, drawn_days], rose[drawn_days])
    scores: Scores = {name: float(value) for name, value in _metrics(calls, rose).items()}
    for name, values in draws.items():
        scores[f"{name}_interval"] = np.quantile(values, [0.025, 0.975]).round(4).tolist()
    return scores | {"days": days}


def _metrics(calls: np.ndarray, rose: np.ndarray) -> dict[str, np.ndarray]:
    """Each is the mean over seeds. F1 is that of the rises."""
    f1 = 2 * (calls & rose).sum(axis=-1) / np.maximum(calls.sum(axis=-1) + rose.sum(axis=-1), 1)
    return {"accuracy": (calls == rose).mean(axis=(-2, -1)), "f1": f1.mean(axis=-1)}
