"""The report's HTML. Whatever a user has named goes through `escape`."""

import base64
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import xarray as xr

from tcnjax.reports.gradients.charts import SECTIONS
from tcnjax.reports.gradients.columns import Column
from tcnjax.reports.gradients.drawing import Chart
from tcnjax.reports.pages import asset, document


def html_of(columns: Sequence[Column], pictures: Mapping[Chart, bytes], folder: str) -> str:
    """`pictures` are SVG files."""
    links = "".join(f'<a href="#{_anchor(title)}">{title}</a>' for title in SECTIONS)
    parts = [
        f"""<p class="note">Each model is probed on one fixed batch of its training data, without
dropout, in the coordinates that were trained. Over several seeds, a line or number is their median,
and a band or range runs from the least to the most. The numbers, and each figure as a PDF, are in
<code>{escape(folder)}</code>.</p>
<nav class="screen-only">{links}</nav>""",
        _table(columns),
    ]
    for title, charts in SECTIONS.items():
        parts.append(f'<h2 id="{_anchor(title)}">{title}</h2>')
        parts += [_figure(chart, pictures[chart]) for chart in charts if chart in pictures]
    return document("Gradient report", "\n".join(parts), style=asset("gradients.css"))


def _figure(chart: Chart, picture: bytes) -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture).decode()}"
    return f"""<figure id="{chart.name}">
<h3>{escape(chart.title)}</h3>
<img src="{source}" alt="{escape(chart.title)}">
<figcaption>{escape(chart.reading)}</figcaption>
</figure>"""


def _table(columns: Sequence[Column]) -> str:
    rows = []
    for column in columns:
        numbers, seeds = _headline(column), len(column.runs)
        name = f'<th rowspan="{numbers.sizes["step"]}">{escape(column.name)}'
        name += f'<span class="note">{seeds} seeds</span>' * (seeds > 1) + "</th>"
        for index, step in enumerate(numbers.step.values):
            cells = (_spread(values.values) for values in numbers.sel(step=step).values())
            shown = "".join(f"<td>{cell}</td>" for cell in (f"{step:,}", *cells))
            rows.append(f"<tr>{name * (index == 0)}{shown}</tr>")
    header = "".join(f"<th>{name}</th>" for name in ("run", "step", *numbers))
    return f"""<figure id="summary">
<table><thead><tr>{header}</tr></thead><tbody>{"".join(rows)}</tbody></table>
<figcaption>Fields are in steps. Holes are lags that had no effect on this batch, between some that
had. Alignment is the mean cosine of two examples' gradients, and the noise scale is the batch size
at which noise equals signal: ∞ if this batch is too small to show any signal.</figcaption>
</figure>"""


def _headline(column: Column) -> xr.Dataset:
    lags = column.findings["lags"].sel(layer="input", drop=True)
    examples, curvature = column.findings["examples"], column.findings["curvature"]
    return xr.Dataset(
        {
            "effective field": lags["effective"],
            "theoretical field": lags["theoretical"],
            "holes": lags["holes"],
            "lags that underflow": lags["underflow"].sum("lag", min_count=1),
            "alignment": examples["alignment"],
            "noise scale": examples["noise_scale"],
            "top eigenvalue": curvature["eigenvalue"].sel(rank=1, drop=True),
            "Hessian's trace": curvature["trace"],
            "its standard error": curvature["error"],
        }
    )


def _spread(values: np.ndarray) -> str:
    if not len(values := values[~np.isnan(values)]):
        return ""
    least, middle, most = map(_number, (values.min(), np.median(values), values.max()))
    return middle + f'<span class="note">{least} to {most}</span>' * (least != most)


def _number(value: float) -> str:
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
    return text.replace("inf", "∞")


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")
