"""The two kinds of figure in the report. Each has a panel for each column of runs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import xarray as xr

from tcnjax.reports.figures import new_figure
from tcnjax.reports.gradients.columns import Column
from tcnjax.training.probing import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS_A_ROW = 3
_MOST_NAMES = 20
_DECADES = 14


@dataclasses.dataclass(frozen=True)
class Chart:
    """A figure, and the sentence under it.

    Attributes:
        select: Gives the `value` to draw, and maybe its `theoretical` field and `underflow` flags.
    """

    name: str
    title: str
    reading: str
    select: Callable[[Findings], xr.Dataset]
    along: str
    label: str
    scale: Literal["log", "linear"] = "log"

    @property
    def has_names(self) -> bool:
        return self.along in ("layer", "unit")

    def draw(self, columns: Sequence[Column]) -> "Figure | None":
        """None if no column has anything to show."""
        selected = [self.select(column.findings) for column in columns]
        values = [self._shown(each["value"]) for each in selected]
        if not any(each.notnull().any() for each in values):
            return None
        across = min(len(columns), _PANELS_A_ROW)
        down = -(-len(columns) // across)
        figure = new_figure(min(3.5 + 4 * across, 11), (2.7 + 0.9 * self.has_names) * down)
        panels = [figure.add_subplot(down, across, 1 + index) for index in range(len(columns))]
        for axes, column in zip(panels, columns, strict=True):
            axes.set_title(column.name, parse_math=False, fontsize=10)
            axes.tick_params(which="both", labelsize=8)
            axes.set_xlabel("" if self.has_names else self.along, fontsize=9)
            axes.spines[["top", "right"]].set_visible(False)
        self._fill(panels, [s.assign(value=v) for s, v in zip(selected, values, strict=True)])
        return figure

    def _shown(self, values: xr.DataArray) -> xr.DataArray:
        return values.where(np.isfinite(values) & ((values > 0) | (self.scale == "linear")))

    def _fill(self, panels: list[Any], selected: list[xr.Dataset]) -> None:
        raise NotImplementedError


class Lines(Chart):
    """A line for each step of training: the median over seeds, in a band from least to most."""

    def _fill(self, panels: list[Any], selected: list[xr.Dataset]) -> None:
        for index, (axes, found) in enumerate(zip(panels, selected, strict=True)):
            axes.sharey(panels[0])
            axes.set_yscale(self.scale)
            axes.grid(axis="y", alpha=0.25)
            axes.set_ylabel(self.label * (index % _PANELS_A_ROW == 0), fontsize=9)
            if found["value"].notnull().any():
                self._panel(axes, found)
            else:
                axes.text(0.5, 0.5, "none", color="gray", ha="center", transform=axes.transAxes)
                axes.set_xticks([])
        top = max(float(found["value"].fillna(0).max()) for found in selected)
        if self.scale == "log" and panels[0].get_ylim()[0] < top / 10**_DECADES:
            panels[0].set_ylim(top / 10**_DECADES, 3 * top)  # Or one run would flatten the rest.

    def _panel(self, axes: Any, found: xr.Dataset) -> None:
        from matplotlib import colormaps

        if self.has_names:
            found = found.dropna(self.along, subset=["value"], how="all")
        places = found[self.along].values
        if self.has_names:
            places = _name_ticks(
                axes.xaxis, places, rotation=60, ha="right", rotation_mode="anchor"
            )
        elif len(places) < 9:
            axes.set_xticks(places)
        shades = colormaps["Blues"](np.linspace(1, 0.4, found.sizes["step"]))[::-1]
        style = {"marker": "o" * (len(places) < 40), "markersize": 3, "linewidth": 1}
        for step, shade in zip(found.step.values, shades, strict=True):
            runs = found["value"].sel(step=step).transpose("run", self.along).to_pandas()
            if runs.notnull().any(axis=None):
                colour = "#d55e00" if step == 0 else shade
                axes.plot(places, runs.median(), color=colour, label=f"step {step:,}", **style)
                if len(runs) > 1:
                    axes.fill_between(places, runs.min(), runs.max(), color=colour, alpha=0.2, lw=0)
        _mark_limits(axes, found, places, self.along)
        axes.legend(fontsize=7, frameon=False)


class Map(Chart):
    """Layers against lags, at the newest step, as the median over seeds."""

    def _fill(self, panels: list[Any], selected: list[xr.Dataset]) -> None:
        from matplotlib.colors import LogNorm

        tables = [s["value"].isel(step=-1).median("run").transpose("layer", ...) for s in selected]
        top = max(float(table.fillna(0).max()) for table in tables) or 1.0
        least = min(float(table.fillna(top).min()) for table in tables)
        scale = LogNorm(np.clip(least, top / 10**_DECADES, top / 10), top)
        for axes, table in zip(panels, tables, strict=True):
            # The strongest of each few lags, or a lone tap would be lost between pixels.
            each = -(-table.sizes["lag"] // 200)
            cells = table.fillna(0).coarsen(lag=each, boundary="pad").reduce(np.nanmax)
            extent = (-0.5, each * cells.sizes["lag"] - 0.5, -0.5, len(table) - 0.5)
            options = {"aspect": "auto", "interpolation": "none", "origin": "lower"}
            image = axes.imshow(cells, norm=scale, extent=extent, **options)
            _name_ticks(axes.yaxis, table.layer.values)
        bar = panels[0].figure.colorbar(image, ax=panels, extend="min", pad=0.02)
        bar.set_label(self.label, fontsize=9)
        bar.ax.tick_params(labelsize=8)


def _mark_limits(axes: Any, found: xr.Dataset, places: np.ndarray, along: str) -> None:
    """The theoretical field, and where a gradient is too small to represent."""
    if "theoretical" in found:
        field = found["theoretical"].max(["run", "step"]).values
        if along == "layer":
            axes.plot(places, field, "k_", markersize=10)
        elif field <= places[-1]:
            axes.axvline(field - 0.5, color="black", linestyle="--", linewidth=0.8)
    if "underflow" in found and (lost := (found["underflow"] == 1).any(["run", "step"])).any():
        at_floor = {"transform": axes.get_xaxis_transform(), "markersize": 3}
        axes.plot(places[lost], 0.02 * lost[lost], "kx", label="underflow", **at_floor)


def _name_ticks(axis: Any, names: np.ndarray, **style: Any) -> np.ndarray:
    places, each = np.arange(len(names)), -(-len(names) // _MOST_NAMES)
    labels = [name.removeprefix("body/") for name in names[::each]]
    axis.set_ticks(places[::each], labels, parse_math=False, fontsize=7, **style)
    return places
