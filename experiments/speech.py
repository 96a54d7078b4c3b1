"""Speech on FSDD: the audio preset beside linear prediction, and how close the vocoder comes.

    python -m experiments.speech --data FSDD_FOLDER --out DIR

Trains or resumes both presets with the official takes held out, and writes DIR/speech.json.
"""

import argparse
import dataclasses
import itertools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import optimize, signal, stats

import tcnjax
from tcnjax import mu_law
from tcnjax.data.audio import Format
from tcnjax.synthesis import sound_chunks

OFFICIAL_TEST = "*_[0-4].wav"
ORDER = 16
# Both are symmetric. The second is Laplace's at a shape of 1, and Gauss's at 2.
FAMILIES = {"student_t": (stats.t, 8.0), "generalized_normal": (stats.gennorm, 1.4)}

_EDGES = np.pad(mu_law.decode(np.arange(255) + 0.5), 1, constant_values=(-np.inf, np.inf))
_DECIBELS = 20 / math.log(10)

Clips = Sequence[np.ndarray]


@dataclasses.dataclass(frozen=True)
class Spread:
    """A scale that follows the recent residuals, and the distribution that it scales.

    Attributes:
        memory: The time constant of the mean absolute residual, in samples.
        first: That mean at the start of a clip.
    """

    family: str
    shape: float
    memory: float = 5.0
    factor: float = 1.0
    floor: float = 2e-5
    first: float = 2e-3

    def scales(self, residuals: np.ndarray) -> np.ndarray:
        """Each from the residuals before it."""
        decay = math.exp(-1 / self.memory)
        mean, _ = signal.lfilter([0, 1 - decay], [1, -decay], np.abs(residuals), zi=[self.first])
        return self.factor * mean + self.floor


def residuals(weights: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    return signal.lfilter(np.r_[1, -weights], 1, mu_law.decode(tokens).astype(float))


def bits(weights: np.ndarray, spread: Spread, clips: Clips) -> float:
    """The mean cost of a sample's mu-law level, given the levels before it in its clip."""
    tokens, errors = np.concatenate(clips), [residuals(weights, clip) for clip in clips]
    means = mu_law.decode(tokens) - np.concatenate(errors)
    scales = np.concatenate([spread.scales(error) for error in errors])
    lower, upper = (_EDGES[tokens] - means) / scales, (_EDGES[tokens + 1] - means) / scales
    # Mirrored into the left tail, where a difference of two probabilities keeps its digits.
    lower, upper = np.where(lower > 0, (-upper, -lower), (lower, upper))
    cdf = FAMILIES[spread.family][0](spread.shape).cdf
    return float(-np.log2(np.maximum(cdf(upper) - cdf(lower), 1e-300)).mean())


def fit_weights(clips: Clips, reweightings: int) -> np.ndarray:
    """Least squares. Reweighting by the running scale stops loud vowels from deciding alone."""
    values = [np.pad(mu_law.decode(clip).astype(float), (ORDER, 0)) for clip in clips]
    rows = np.concatenate([np.lib.stride_tricks.sliding_window_view(v, ORDER + 1) for v in values])
    past, present = rows[:, -2::-1], rows[:, -1]
    weights, spread = np.linalg.lstsq(past, present)[0], Spread("student_t", 8.0)
    for _ in range(reweightings):
        scales = np.concatenate([spread.scales(residuals(weights, clip)) for clip in clips])
        # The likelihood weights of Student's t.
        scales = np.sqrt(spread.shape * scales**2 + (present - past @ weights) ** 2)
        weights = np.linalg.lstsq(past / scales[:, None], present / scales)[0]
    return weights


def fit_spread(weights: np.ndarray, family: str, clips: Clips) -> Spread:
    start = np.log(dataclasses.astuple(Spread(family, FAMILIES[family][1]))[1:])
    found = optimize.minimize(
        lambda logs: bits(weights, Spread(family, *np.exp(logs)), clips),
        start,
        method="L-BFGS-B",
        bounds=[(value - 4, value + 4) for value in start],
        options={"ftol": 1e-6},
    )
    return Spread(family, *np.exp(found.x).tolist())


def linear_prediction(source: Any) -> dict[str, Any]:
    """The weights come from the training takes, and every other choice from validation."""
    clips = {
        name: [windows.form.encode(span.samples) for span in windows.spans]
        for name, windows in source.splits.items()
    }
    fits = {"plain": fit_weights(clips["train"], 0), "reweighted": fit_weights(clips["train"], 8)}
    tried = {}
    for fit, family in itertools.product(fits, FAMILIES):
        spread = fit_spread(fits[fit], family, clips["validation"])
        tried[fit, spread] = bits(fits[fit], spread, clips["validation"])
    fit, spread = min(tried, key=tried.__getitem__)
    return {
        "validation_bits": tried[fit, spread],
        "test_bits": bits(fits[fit], spread, clips["test"]),
        "chosen": {"least_squares": fit, **dataclasses.asdict(spread)},
        "tried_on_validation": {f"{f}, {s.family}": score for (f, s), score in tried.items()},
    }


def mel_distances(audio: Any, vocoder: Any, count: int) -> dict[str, float]:
    """The mean absolute difference from a test clip's log-mel frames, in decibels.

    The unconditioned model is told the speaker. Quantization alone is the least to expect.
    """
    form, speakers = Format.of(vocoder.codec), Format.of(audio.codec).speakers
    spans = audio.source.splits["test"].spans
    chosen = np.random.default_rng(0).permutation(len(spans))[:count].tolist()
    found: dict[str, list[float]] = {"vocoder": [], "unconditioned": [], "quantization": []}
    for index in chosen:
        clip, key = spans[index].samples, jax.random.key(index)
        who = [speakers[spans[index].speaker] if speakers else None]
        outputs = {
            "vocoder": sound_chunks(
                vocoder, key, len(clip), who if form.speakers else [None], clip=clip
            ),
            "unconditioned": sound_chunks(audio, key, len(clip), who),
            "quantization": [form.decode(form.encode(clip[None]))],
        }
        for name, chunks in outputs.items():
            made = np.concatenate(list(chunks), axis=1)[0]
            found[name].append(_DECIBELS * np.abs(form.log_mel(made) - form.log_mel(clip)).mean())
    means = {name: float(np.mean(distances)) for name, distances in found.items()}
    ratios = np.divide(found["unconditioned"], found["vocoder"])
    return means | {
        "ratio": means["unconditioned"] / means["vocoder"],
        "lowest_ratio": float(ratios.min()),
        "clips": len(chosen),
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="FSDD_FOLDER")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument("--steps", type=int, metavar="N", help="in place of the presets' own")
    parser.add_argument("--clips", type=int, default=60, metavar="N", help="to resynthesize")
    args = parser.parse_args(argv)
    changes = {"data.path": args.data, "data.test": OFFICIAL_TEST}
    changes |= {"steps": args.steps} if args.steps else {}
    results: dict[str, Any] = {}
    runs = {}
    for preset in ("audio", "vocoder"):
        runs[preset] = tcnjax.train(tcnjax.Config.load(preset, changes, out=args.out / preset))
        result = runs[preset].result or {}
        results[preset] = {key: result[key] for key in ("parameters", "steps", "seconds")} | {
            f"{split}_bits": result[split]["bits"] for split in ("validation", "test")
        }
    baseline = results["linear_prediction"] = linear_prediction(runs["audio"].source)
    results["test_bits_saved"] = baseline["test_bits"] - results["audio"]["test_bits"]
    results["log_mel_decibels"] = mel_distances(runs["audio"], runs["vocoder"], args.clips)
    text = json.dumps(results, indent=2)
    (args.out / "speech.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
