"""`results/report.html`: tables, curves and the gallery on one page that needs no network."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from scenecap.evaluation.figures import plot_metric
from scenecap.evaluation.formats import for_readers, read_table
from scenecap.files import read_record, write_text
from scenecap.report.gallery import Model, data_url, gallery

CHART_INCHES = (5.4, 3.4)


@dataclass
class Study:
    table: Path
    title: str
    x_axis: str


def _picture(figure: Figure) -> str:
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside right center", fontsize=8
    )
    figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return data_url(content.getvalue(), "image/svg+xml")


def _section(study: Study) -> dict[str, Any]:
    table, charts = read_table(study.table), {}
    if len({row[study.x_axis] for row in table}) > 1:
        for metric in ("cider", "bleu4"):
            figure = Figure(CHART_INCHES)
            plot_metric(figure.add_subplot(), table, metric, study.x_axis)
            charts[f"{metric} against {study.x_axis}"] = _picture(figure)
    headings, cells, note = for_readers(table)
    clear = [
        bool(row["cider_low"]) and float(row["cider_low"]) * float(row["cider_high"]) > 0
        for row in table
    ]
    rows = list(zip(cells, clear, strict=True))
    return {
        "title": study.title,
        "headings": headings,
        "rows": rows,
        "note": note,
        "charts": charts,
    }


def _training_curves(models: Sequence[Model]) -> dict[str, str]:
    charts = {}
    for key, label in (("loss", "training loss"), ("validation", "validation CIDEr")):
        axes = (figure := Figure(CHART_INCHES)).add_subplot(xlabel="step", ylabel=label)
        for model in models:
            rounds = read_record(model.folder / "history.json")["rounds"]
            points = [(entry["step"], entry[key]) for entry in rounds if entry[key] is not None]
            axes.plot(*zip(*points, strict=True), marker=".", linewidth=1.3, label=model.variant)
        charts[label] = _picture(figure)
    return charts


def build_report(
    out: Path,
    dataset: str,
    generated: bool,
    corpus: Path,
    images: Sequence[Path],
    graphs: Path,
    studies: Sequence[Study],
    models: Sequence[Model],
    photographs: int,
) -> None:
    templates = Environment(
        loader=PackageLoader("scenecap.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        dataset=dataset,
        generated=generated,
        studies=list(map(_section, studies)),
        curves=_training_curves(models),
        gallery=gallery(corpus, images, graphs, models, photographs),
    )
    write_text(out, page)
