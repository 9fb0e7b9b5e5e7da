"""A table's metrics as curves."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scenecap.config import METRICS
from scenecap.evaluation.formats import HEADINGS, read_table
from scenecap.files import atomic

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a $ in a user's title is a dollar
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.alpha": 0.25,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
    }
)


def plot_metric(axes: Axes, table: Sequence[Mapping[str, str]], metric: str, x_axis: str) -> None:
    """A line for each variant against the labels, or for each label percent against a switch."""
    by_labels = x_axis == "label_percent"
    lines: dict[str, list[Mapping[str, str]]] = {}
    for row in table:
        if row[x_axis]:
            name = row["variant"] if by_labels else f"{row['label_percent']}% of labels"
            lines.setdefault(name, []).append(row)
    numeric = all(row[x_axis].replace(".", "").isdecimal() for own in lines.values() for row in own)
    for (name, rows), marker in zip(lines.items(), cycle("osD^vPX"), strict=False):
        rows = sorted(rows, key=lambda row: float(row[x_axis])) if numeric else rows
        x = [float(row[x_axis]) if numeric else row[x_axis] for row in rows]
        y, spread = ([float(row[key] or 0) for row in rows] for key in (metric, f"{metric}_sd"))
        axes.errorbar(x, y, spread, label=name, marker=marker, markersize=4, linewidth=1.3)
    axes.set(xlabel=HEADINGS.get(x_axis, x_axis.replace("_", " ")), ylabel=HEADINGS[metric])


def build_figure(out: Path, table: Path, title: str, x_axis: str) -> None:
    rows = read_table(table)
    figure = Figure((14, 7))
    figure.suptitle(f"{title} ({rows[0]['dataset']})")
    for index, metric in enumerate((metric for metric in METRICS if rows[0][metric]), 1):
        plot_metric(figure.add_subplot(2, 4, index), rows, metric, x_axis)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    with atomic(out) as scratch:
        figure.savefig(scratch, dpi=120)
