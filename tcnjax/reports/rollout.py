"""A generated continuation, drawn over what really followed."""

import numpy as np

from tcnjax.reports.figures import new_figure, png
from tcnjax.training import Run, scoring


def draw_rollout(run: Run) -> None:
    """Writes `rollout.png` in the run's folder, if its source has a roll-out."""
    if run.source.rollout is None:
        return
    prompt, truth = run.source.rollout
    generated, error = scoring.roll_out(run.model, run.variables, prompt, truth)
    ahead = len(prompt) + np.arange(len(truth))
    figure = new_figure(9, 3.2)
    axes = figure.subplots()
    axes.axvspan(0, len(prompt) - 0.5, color="0.93", label="prompt")
    axes.plot(np.concatenate([prompt, truth])[:, 0], color="0.45", linewidth=1, label="data")
    axes.plot(ahead, generated[:, 0], color="C1", linewidth=1.5, label="generated")
    axes.set(xlabel="step", xlim=(0, ahead[-1]), title=f"Roll-out RMSE {error:.3g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    run.folder.write("rollout.png", png(figure))
