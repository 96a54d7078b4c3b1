"""What the report's figures show, and how to read them."""

import xarray as xr

from tcnjax.reports.gradients.drawing import Chart, Lines, Map


def _sorted(values: xr.DataArray) -> xr.DataArray:
    ordered = values.copy()
    ordered.values.sort(axis=values.get_axis_num("example"))
    return ordered.assign_coords(example=range(values.sizes["example"]))


_OF_INPUT = {"layer": "input"}

SECTIONS: dict[str, tuple[Chart, ...]] = {
    "Through time": (
        Lines(
            "output-by-lag",
            "How much the last output depends on each earlier input",
            "A flat line is a long memory, and a straight fall is a gradient that vanishes "
            "exponentially. A dashed line is the end of the receptive field.",
            lambda found: found["lags"].sel(_OF_INPUT).rename(sensitivity="value"),
            along="lag",
            label="norm of the Jacobian",
        ),
        Lines(
            "loss-by-lag",
            "How much the last step's loss depends on each earlier input",
            "This is the signal that teaches a dependence: lags far below the peak are learned "
            "slowly. The whole line sinks as the loss does.",
            lambda found: found["loss_lags"].rename(sensitivity="value"),
            along="lag",
            label="norm of the gradient",
        ),
        Map(
            "layers-by-lag",
            "The same for each layer, at the newest step",
            "Bright cells are the steps of a layer's output, or of a recurrent carry, that the "
            "last output reads. White ones have no effect, as between a dilated layer's taps.",
            lambda found: found["lags"].rename(sensitivity="value"),
            along="lag",
            label="norm of the Jacobian",
        ),
        Lines(
            "fields",
            "The effective receptive field of each layer",
            "So many of the newest steps hold 95% of the sensitivity. The dashes are the "
            "theoretical field, so the gap is reach that the model does not use.",
            lambda found: found["lags"][["effective", "theoretical"]].rename(effective="value"),
            along="layer",
            label="steps",
        ),
    ),
    "Through depth": (
        Lines(
            "activations",
            "The size of each layer's output",
            "A line that climbs or falls steadily with depth is a signal that grows or fades.",
            lambda found: found["activations"][["activation"]].rename(activation="value"),
            along="layer",
            label="root mean square",
        ),
        Lines(
            "activation-gradients",
            "The loss's gradient at each layer's output",
            "Read it from right to left, as the gradient travels: a fall means that the early "
            "layers hear little.",
            lambda found: found["activations"].rename(gradient="value"),
            along="layer",
            label="norm",
        ),
        Lines(
            "parameter-gradients",
            "The gradient of each module's parameters",
            "Modules far above the rest set the norm that clipping sees.",
            lambda found: found["parameters"].rename(gradient="value"),
            along="layer",
            label="norm",
        ),
        Lines(
            "updates",
            "The optimizer's next update, relative to the parameters",
            "This is how fast each module is changing. A step whose learning rate has decayed to "
            "zero has no line.",
            lambda found: _ratio(found["parameters"], "update", "parameters"),
            along="layer",
            label="update / parameters",
        ),
        Lines(
            "gain-and-direction",
            "Under weight normalization, the gain's gradient relative to the direction's",
            "Above 1, the loss asks more for a change in a kernel's scale than in its shape.",
            lambda found: _ratio(found["parameters"], "gain_gradient", "direction_gradient"),
            along="layer",
            label="gain / direction",
        ),
        Lines(
            "idle-units",
            "How often each ReLU is off, and each gate saturated",
            "About half is usual for a ReLU. Near 1, little gradient passes.",
            lambda found: found["saturation"].rename(idle="value"),
            along="unit",
            label="share of values",
            scale="linear",
        ),
        Lines(
            "dead-units",
            "The channels that are off or saturated throughout the batch",
            "They pass almost no gradient, so they are capacity that is unlikely to come back.",
            lambda found: found["saturation"].rename(dead="value"),
            along="unit",
            label="share of channels",
            scale="linear",
        ),
        Lines(
            "singular-values",
            "The largest singular value of each layer's Jacobian",
            "A layer can multiply a gradient by at most this much. Where all are below 1, "
            "gradients must vanish with depth.",
            lambda found: found["singular_values"].sel(rank=1).rename(singular_value="value"),
            along="layer",
            label="singular value",
        ),
    ),
    "Across examples": (
        Lines(
            "example-norms",
            "The size of each example's gradient, in order",
            "A steep right end means that a few examples steer the update.",
            lambda found: _sorted(found["examples"]["norm"]).to_dataset(name="value"),
            along="example",
            label="norm",
        ),
        Lines(
            "example-cosines",
            "The cosine of each example's gradient with their mean, in order",
            "Near 1, the examples agree. Those below 0 are made worse by a step along the mean.",
            lambda found: _sorted(found["examples"]["cosine"]).to_dataset(name="value"),
            along="example",
            label="cosine",
            scale="linear",
        ),
    ),
    "Curvature": (
        Lines(
            "eigenvalues",
            "The Hessian's largest eigenvalues",
            "Higher is sharper. Plain gradient descent is stable only at a rate below 2 over the "
            "first.",
            lambda found: found["curvature"].rename(eigenvalue="value"),
            along="rank",
            label="eigenvalue",
        ),
    ),
    "Attribution": (
        Lines(
            "integrated-gradients",
            "Each input's part in one example's last loss",
            "By integrated gradients from an input of zeros, so the parts add up to the change. "
            "Steps below zero are those that helped.",
            lambda found: found["integrated_gradients"].rename(attribution="value"),
            along="time",
            label="change in the loss",
            scale="linear",
        ),
    ),
}
CHARTS = tuple(chart for charts in SECTIONS.values() for chart in charts)


def _ratio(found: xr.Dataset, above: str, below: str) -> xr.Dataset:
    return (found[above] / found[below]).to_dataset(name="value")
