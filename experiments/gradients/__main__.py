"""Runs or resumes the study of gradients, and rebuilds its tables and plots."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import tcnjax
from experiments.gradients import report
from tcnjax.training.sweep import Sweep

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.gradients", description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/gradients"), metavar="FOLDER")
    parser.add_argument(
        "--results", type=Path, default=HERE / "results", metavar="FOLDER", help="for the records"
    )
    args = parser.parse_args()

    args.results.mkdir(parents=True, exist_ok=True)
    for name in report.STUDIES:
        if not (file := args.results / f"{name}.json").exists():
            sweep, out = HERE / "sweeps" / f"{name}.toml", str(args.runs / name)
            tcnjax.sweep(sweep, out=out)
            runs = [(m.variant, m.folder.path) for m in Sweep.load(sweep, {"out": out}).members]
            lines = (json.dumps(record(variant, tcnjax.load(path))) for variant, path in runs)
            file.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    report.draw(args.results)
    print(*report.tables(args.results), sep="\n\n")


def record(variant: str, run: tcnjax.Run) -> dict[str, Any]:
    """What the page needs of a run. Each probe's entry holds its start and its end."""
    probes, result = run.probes, run.result or {}
    lags, layers = probes["lags"].sel(layer="input"), probes["activations"]
    blocks = [name for name in layers.layer.values if name.startswith("body/dilated_")]
    norms = [row["gradient_norm"] for row in run.metrics]
    # Against the steps just before, as the norm also falls by orders of magnitude with the loss.
    jumps = [
        norm / np.median(norms[step - 50 : step]) for step, norm in enumerate(norms) if step > 49
    ]
    return {
        "variant": variant,
        "seed": run.config.seed,
        "commit": run.folder.read_json("launches.json")[-1]["software"]["tcnjax commit"],
        "parameters": result["parameters"],
        "test_loss": result["test"]["loss"],
        "baseline_loss": result["baseline"]["loss"],
        "largest_jump": max(jumps),
        "effective_field": lags.effective.values.tolist(),
        "by_lag": _rounded(lags.sensitivity.values),
        "by_block": _rounded(layers.gradient.sel(layer=blocks).values),
    }


def _rounded(table: np.ndarray) -> list[list[float]]:
    return [[float(f"{value:.3g}") for value in row] for row in table]


if __name__ == "__main__":
    main()
