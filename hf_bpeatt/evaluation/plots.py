"""Line charts, bar charts and heat maps in one style."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.figure import Figure

from ..files import staged

# Users' text is never read as mathematics, and an SVG leaves fonts to its viewer, which has every script's.
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(linestyle=["-", "--"]) * cycler(color=matplotlib.color_sequences["tab10"]),
    "legend.frameon": False,
}
_LEGEND_WIDTH = 32  # characters; a system with many settings in its name would leave the axes no room


@contextmanager
def _chart(x_label: str, y_label: str, has_legend: bool = True) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(7.5, 3.8), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        yield axes
        if has_legend:
            handles, names = axes.get_legend_handles_labels()
            figure.legend(handles, [textwrap.fill(name, _LEGEND_WIDTH) for name in names], loc="outside right upper")


def line_chart(series: Mapping[str, tuple[Sequence, Sequence]], x_label: str, y_label: str) -> Figure:
    with _chart(x_label, y_label) as axes:
        for name, (x, y) in series.items():
            axes.plot(x, y, marker="o", markersize=4, label=name)
        axes.grid(alpha=0.25)
    return axes.figure


def bar_chart(series: Mapping[str, Mapping[str, float]], x_label: str, y_label: str) -> Figure:
    """A group of bars for each key of the inner mappings, with a bar for each series."""
    groups = list(dict.fromkeys(group for values in series.values() for group in values))
    width = 0.8 / len(series)
    with _chart(x_label, y_label, has_legend=len(series) > 1) as axes:
        for number, (name, values) in enumerate(series.items()):
            places = np.arange(len(groups)) - 0.4 + (number + 0.5) * width
            heights = [values.get(group, np.nan) for group in groups]
            axes.bar(
                places,
                heights,
                width,
                label=name,
                color=f"C{number}",
                hatch="///" * (number >= 10),
                edgecolor="white",
                linewidth=0,
            )
        is_crowded = sum(map(len, groups)) > 55
        axes.set_xticks(range(len(groups)), groups, **({"rotation": 35, "ha": "right"} if is_crowded else {}))
    return axes.figure


def heat_map(weights: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Figure:
    with _chart("attends to", "piece", has_legend=False) as axes:
        axes.figure.colorbar(axes.imshow(weights, cmap="Blues", vmin=0), label="attention")
        axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right")
        axes.set_yticks(range(len(rows)), rows)
        axes.axvline(len(rows) - 0.5, color="black", linewidth=1)  # Candidates lie to its right.
    return axes.figure


def save(figure: Figure, path: str | Path) -> None:
    """In the format that the path's ending names."""
    with matplotlib.rc_context(_STYLE), staged(path) as draft:
        figure.savefig(draft, dpi=150, format=draft.suffix[1:] or "png")


def as_svg(figure: Figure) -> str:
    with matplotlib.rc_context(_STYLE):
        figure.savefig(
            buffer := io.StringIO(), format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]
