import numpy as np
import pandas as pd

from tcnjax.series import Reading, to_panel


def read(data, horizon=2, future=None, **fields):
    return to_panel(data, Reading(**fields), horizon, future)


def one_series(times, values=None):
    values = np.arange(len(times)) + 0.5 if values is None else values
    return pd.DataFrame({"ds": times, "y": values})


def listed(values):
    return [None if pd.isna(value) else value for value in values.tolist()]


def by_name(panel, column=None):
    flat = panel.target if column is None else panel.covariates[column]
    spans = zip(panel.names, panel.bounds, panel.bounds[1:], strict=False)
    return {name: listed(flat[start:end]) for name, start, end in spans}


def next_times(panel, count=2, series=0):
    start = panel.starts[series] + panel.lengths[series]
    return [str(time).removesuffix(" 00:00:00") for time in panel.timeline[start : start + count]]


def contents(panel):
    """All that a forecast depends on."""
    return {
        "target": list(by_name(panel).items()),
        "covariates": {name: by_name(panel, name) for name in panel.covariates},
        "static": {name: listed(column) for name, column in panel.static.items()},
        "next": [next_times(panel, series=series) for series in range(len(panel))],
        "lengths": panel.lengths.tolist(),
        "frequency": panel.reading.frequency,
    }
