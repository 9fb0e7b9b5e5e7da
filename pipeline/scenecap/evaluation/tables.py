"""Runs' captions to scores, and scores to the rows of a study's table."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from scenecap.config import METRICS, Published
from scenecap.data.corpus import read_corpus
from scenecap.errors import InputError, some
from scenecap.evaluation.formats import write_table
from scenecap.evaluation.intervals import paired_interval
from scenecap.evaluation.metrics import Scores, read_results, score_systems
from scenecap.files import read_record, write_json, write_record, write_text
from scenecap.progress import progress


@dataclass
class Run:
    """An outside system has no seed, and no folder of its own among the results."""

    variant: str
    label_percent: float
    captions: Path
    seed: int | None = None
    view: Path | None = None


def score_runs(
    runs: Sequence[Run], dataset: str, corpus: Path, spice: Path | None, cache: Path
) -> list[Scores]:
    """Score what `cache` lacks, all in one Java process, and write each run's folder."""
    systems = [read_results(run.captions) for run in runs]
    test = read_corpus(corpus, "test")
    references = {p.id: p.captions for p in test if p.id in systems[0]}
    files = []
    for run, system in zip(runs, systems, strict=True):
        if missing := [image for image in references if image not in system]:
            raise InputError(f"{run.captions} has no caption for the test ids {some(missing)}.")
        content = json.dumps([corpus.name, bool(spice), [(key, system[key]) for key in references]])
        files.append(cache / f"{hashlib.sha256(content.encode()).hexdigest()[:20]}.json")
    if todo := {f: system for f, system in zip(files, systems, strict=True) if not f.exists()}:
        scored = progress(
            score_systems([*todo.values()], references, spice), "scores", total=len(todo)
        )
        for file, scores in zip(todo, scored, strict=True):
            write_record(file, scores=vars(scores))

    results = [Scores(**read_record(file)["scores"]) for file in files]
    for run, scores in zip(runs, results, strict=True):
        if run.view:
            about = {"dataset": dataset, "variant": run.variant, "label_percent": run.label_percent}
            about |= {
                "seed": run.seed,
                "test_images": len(references),
                "store": run.captions.parent,
            }
            write_text(run.view / "captions.json", run.captions.read_text())
            write_json(run.view / "scores.json", about | scores.metrics)
    return results


def score_run(run: Run, dataset: str, corpus: Path, spice: Path | None, cache: Path) -> None:
    score_runs([run], dataset, corpus, spice, cache)


def build_table(
    out: Path,
    title: str,
    runs: Sequence[Run],
    control: str,
    switches: Mapping[str, Mapping[str, Any]],
    published: Sequence[Published],
    dataset: str,
    corpus: Path,
    spice: Path | None,
    cache: Path,
) -> None:
    cells: dict[tuple[str, float], list[Scores]] = defaultdict(list)
    for run, scores in zip(runs, score_runs(runs, dataset, corpus, spice, cache), strict=True):
        cells[run.variant, run.label_percent].append(scores)
    by_image = {cell: np.array([seed.cider_by_image for seed in cells[cell]]) for cell in cells}

    rows: dict[tuple[str, float], dict[str, Any]] = {}
    for (variant, percent), seeds in cells.items():
        values = {m: [v for seed in seeds if (v := seed.metrics[m]) is not None] for m in METRICS}
        interval: Sequence[float | None] = [None] * 3
        if variant != control and (control, percent) in cells:
            interval = paired_interval(by_image[variant, percent], by_image[control, percent])
        rows[variant, percent] = {
            **{"dataset": dataset, "variant": variant, "label_percent": percent},
            **switches.get(variant, {}),
            "seeds": len(seeds),
            **{metric: fmean(own) if own else None for metric, own in values.items()},
            **{f"{m}_sd": stdev(own) if len(own) > 1 else None for m, own in values.items()},
            **dict(zip(("cider_difference", "cider_low", "cider_high"), interval, strict=True)),
            **{"control": control, "test_images": len(seeds[0].cider_by_image)},
        }
    for entry in published:
        if row := rows.get((entry.variant, entry.label_percent)):
            row |= {f"published_{metric}": value for metric, value in entry.scores.items()}
    write_table(out, list(rows.values()), title)


def build_relations_table(out: Path, recall: Path, dataset: str) -> None:
    rows = [{"dataset": dataset} | row for row in read_record(recall / "recall.json")["rows"]]
    write_table(out, rows, "Relation recall, with the graph constraint")
