"""The files that users ask for by name. Each is a cheap view of jobs in the store."""

from pathlib import Path
from typing import Any

from scenecap import requirements
from scenecap.errors import InputError
from scenecap.planning.job import STORE, Job
from scenecap.planning.stages import Stages

RESULTS = STORE.parent
PUBLISHED_ON = "coco"


def run_folder(variant: str, percent: float, seed: int) -> Path:
    if not 0 < percent <= 100:
        raise InputError(f"labels-{percent:g}: the percent must be above 0 and at most 100.")
    return RESULTS / "runs" / variant / f"labels-{percent:g}" / f"seed-{seed}"


class Views(Stages):
    def _scoring(self) -> dict[str, Any]:
        if self.check_tools:
            requirements.check_java()
        return {
            "dataset": self.config.dataset.name,
            "corpus": self.corpus(),
            "spice": self.optional(self.config.scoring.spice),
            "cache": str(STORE / "scores"),
        }

    def _cell(self, variant: str, percent: float, seed: int) -> dict[str, Any]:
        return {
            "variant": variant,
            "label_percent": percent,
            "seed": seed,
            "view": str(run_folder(variant, percent, seed)),
            "captions": self.run(variant, percent, seed).inside("captions.json"),
        }

    def scores(self, variant: str, percent: float, seed: int) -> Job:
        arguments = self._scoring() | {"run": self._cell(variant, percent, seed)}
        return Job(
            "scores", variant, arguments, view=run_folder(variant, percent, seed) / "scores.json"
        )

    def _seeds(self, name: str) -> list[int]:
        return list(dict.fromkeys(self.config.studies[name].seeds or self.config.seeds))

    def table(self, name: str) -> Job:
        study, dataset = self.config.studies[name], self.config.dataset
        cells = [
            self.scores(variant, percent, seed)
            for percent in dict.fromkeys(study.label_percents)
            for variant in dict.fromkeys(study.variants)
            for seed in self._seeds(name)
        ]
        outside = [
            {
                "variant": system,
                "label_percent": own.label_percent,
                "captions": self.source(own.results),
            }
            for system, own in study.outside.items()
        ]
        arguments = self._scoring() | {
            "title": study.title or name,
            "runs": [cell.arguments["run"] for cell in cells] + outside,
            "control": study.control or study.variants[0],
            "switches": {variant: self._switches(name, variant) for variant in study.variants},
            "published": study.published if dataset.name.lower() == PUBLISHED_ON else (),
        }
        return Job("table", name, arguments, view=RESULTS / f"{name}.csv", also_writes=cells)

    def _switches(self, name: str, variant: str) -> dict[str, Any]:
        """A switch of a stage that the variant skips is left empty."""
        recipe, switches = self.recipe(variant), {}
        for column, dotted in self.config.studies[name].switches.items():
            section = dotted.split(".")[0]
            used = getattr(recipe.lookup(section), "enabled", True)
            used &= section != "masked" or "bert" in recipe.model.encoders
            switches[column] = (
                recipe.lookup(dotted) if used or dotted.endswith(".enabled") else None
            )
        return switches

    def figure(self, name: str) -> Job:
        study = self.config.studies[name]
        arguments = {
            "table": self.table(name),
            "title": study.title or name,
            "x_axis": study.x_axis,
        }
        return Job("figure", name, arguments, view=RESULTS / f"{name}.png")

    def relations(self) -> Job:
        config = self.config
        arguments = self.relation_annotations(config) | {
            "detector": self.detector(config),
            "models": {model: self.relation_model(config, model) for model in ("imp", "motifs")},
        }
        assert config.relations.annotations
        dataset = (
            config.dataset.name if config.dataset.generate else config.relations.annotations.format
        )
        arguments = {"recall": Job("relation_recall", "recall", arguments), "dataset": dataset}
        return Job("relations", "relations", arguments, view=RESULTS / "relations.csv")

    def bundle(self, variant: str, percent: float, seed: int, view: Path | None = None) -> Job:
        if self.config.dataset.features:
            raise InputError("A model of imported features has no detector to export with it.")
        recipe = self.recipe(variant)
        arguments = {
            "captioner": self.run(variant, percent, seed),
            "detector": self.detector(recipe),
            "backbone": self.backbone(recipe),
            "relation_model": self.relation_model(recipe) if recipe.model.reads_graph else None,
            "max_edges": recipe.relations.max_edges,
        }
        return Job(
            "bundle", variant, arguments, view=view or run_folder(variant, percent, seed) / "model"
        )

    def export(self) -> Job:
        cell = self.config.export
        return self.bundle(
            cell.variant, cell.label_percent, self.config.seeds[0], RESULTS / "model"
        )

    def report(self) -> Job:
        """The gallery shows each variant once, at the most labels that any study gives it."""
        names, models = self.config.report.studies, dict[str, dict[str, Any]]()
        for name in names:
            study = self.config.studies[name]
            for variant in study.variants:
                percent = max(study.label_percents)
                if percent > models.get(variant, {}).get("label_percent", 0):
                    inputs = self.inputs(self.recipe(variant))
                    run = self.run(variant, percent, self._seeds(name)[0])
                    models[variant] = {"variant": variant, "label_percent": percent, "folder": run}
                    models[variant] |= {"regions": inputs["regions"], "graphs": inputs["graphs"]}
        first = self.recipe(next(iter(models)))
        graphs = [model["graphs"] for model in models.values() if model["graphs"]]
        studies = [self.figure(name).arguments for name in names]
        arguments = {
            "dataset": self.config.dataset.name,
            "generated": bool(self.config.dataset.generate),
            "corpus": self.corpus(),
            "images": self.images(),
            "graphs": graphs[0] if graphs else self.graphs(first),
            "studies": studies,
            "models": list(models.values()),
            "photographs": self.config.report.photographs,
        }
        return Job("report", "report", arguments, view=RESULTS / "report.html")
