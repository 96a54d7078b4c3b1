"""The training curve."""

from tcnjax.reports.figures import new_figure, png
from tcnjax.training import Run


def draw_curves(run: Run) -> None:
    """Writes `curves.png` in the run's folder: both losses, the best step and the baseline."""
    from matplotlib import ticker  # Slow to import, so not before training has begun.

    rows, result = run.metrics, run.result or {}
    validated = {row["step"]: row["validation"]["loss"] for row in rows if "validation" in row}
    trained = {row["step"]: row["loss"] for row in rows}
    figure = new_figure(7, 4)
    axes = figure.subplots()
    axes.plot(list(trained), list(trained.values()), linewidth=1, label="training")
    axes.plot(list(validated), list(validated.values()), ".-", linewidth=1.2, label="validation")
    if run.step in validated:
        axes.plot(run.step, validated[run.step], "k*", markersize=10, label="best step")
    if "loss" in (baseline := result.get("baseline", {})):
        axes.axhline(baseline["loss"], color="gray", linestyle="--", label=baseline["name"])
    low, high = min(*trained.values(), *validated.values()), axes.dataLim.y1
    if low > 0 and high > 3 * low:
        axes.set_yscale("log")
        if high < 30 * low:
            axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
    axes.set(xlabel="step", ylabel="loss", xlim=(0, None))
    axes.set_title(run.folder.path.name, parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend()
    run.folder.write("curves.png", png(figure))
