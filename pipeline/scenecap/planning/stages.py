"""Which jobs a config implies, and exactly which settings and inputs each depends on."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scenecap import requirements, settings
from scenecap.config import Annotations, Config, Recipe
from scenecap.data.photos import SUFFIXES
from scenecap.errors import InputError
from scenecap.planning.fingerprints import fingerprint
from scenecap.planning.job import STORE, Job, Source

SCRATCH = Path(".snakemake/scenecap")
KINDS: dict[str, Callable[[str], bool]] = {
    "any": lambda name: True,
    "photos": lambda name: os.path.splitext(name)[1].lower() in SUFFIXES,
    "text": lambda name: name.lower().endswith(".txt"),
}


def with_graphs(job: Job, planned: Sequence[Job]) -> Job:
    """A regions job also makes the planned graphs that would need a second pass of its detector."""
    graphs = [
        {"out": str(other.out)} | {k: other.arguments[k] for k in ("relation_model", "max_edges")}
        for other in (planned if job.stage == "regions" else ())
        if other.stage == "graphs"
        and "relation_model" in other.arguments
        and other.arguments["regions"].target == job.target
        and not other.target.exists()
    ]
    return replace(job, incidental=job.incidental | {"graphs": graphs}) if graphs else job


class Stages:
    """With `check_tools` false, a missing detectron2 or Java is no error, as in a dry run."""

    def __init__(self, config: Config, check_tools: bool = True) -> None:
        self.config, self.check_tools = config, check_tools
        self.source = functools.cache(self._source)
        self.recipe = functools.cache(config.recipe)
        self.losses = {"max_lost": config.dataset.max_lost}

    def _source(self, text: str, kind: str = "any") -> Source:
        """`generated:FILE`, `download:NAME/FILE`, or a path of the user's."""
        scheme, _, rest = text.partition(":")
        if scheme == "generated" and (scenes := self.config.dataset.generate):
            return Job("generate", "shapes", {"options": scenes}).inside(rest)
        if scheme == "download":
            name, _, member = rest.partition("/")
            if not (download := self.config.downloads.get(name)):
                raise InputError(f"{text} names no entry of downloads.")
            identity = {"identity": download.checksum or download.url}
            where = vars(download) | {"name": name, "cache": str(STORE.parent / "downloads")}
            return Job("download", name, identity, where).inside(member)
        path = Path(text).expanduser()
        return Source(path, fingerprint(path, KINDS[kind], SCRATCH / "fingerprints"))

    def sources(self, texts: Iterable[str], kind: str = "any") -> list[Source]:
        return [self.source(text, kind) for text in texts]

    def optional(self, text: str | None) -> Source | None:
        return self.source(text) if text else None

    def model_name(self, name: str) -> str | Source:
        """A Hugging Face name, or a folder that holds such a model."""
        return self.source(name) if Path(name).expanduser().is_dir() else name

    def images(self) -> list[Source]:
        return self.sources(self.config.dataset.images, "photos")

    def corpus(self) -> Job:
        dataset = self.config.dataset
        arguments = {
            "captions": self.sources(dataset.captions, "text"),
            "images": self.images(),
            "splits": {split: self.source(file) for split, file in dataset.splits.items()},
        }
        return Job("corpus", "corpus", arguments, self.losses)

    def vocabulary(self, recipe: Recipe, percent: float, seed: int) -> Job:
        words = recipe.words
        arguments = {
            "corpus": self.corpus(),
            "glove": self.optional(words.glove),
            "min_count": words.min_count,
            "subset": (percent, seed) if words.counted_in == "labelled" else None,
        }
        return Job("vocabulary", f"{words.counted_in}-words", arguments)

    def annotations(self, options: Annotations) -> dict[str, Any]:
        """The arguments by which a stage takes annotated images."""
        images = self.sources(options.images, "photos")
        arguments = {
            "layout": options.format,
            "files": self.sources(options.files),
            "images": images,
            "held_out": options.held_out,
            "corpus": self.corpus() if options.format == "visual-genome" else None,
        }
        return {"annotations": Job("annotations", options.format, arguments), "images": images}

    def detector(self, recipe: Recipe) -> Job:
        options, training = recipe.detector, self.config.detector_training
        if options.kind == "detr":
            name = {"architecture": self.model_name(options.architecture)}
            return Job("detector", "detr", {"options": vars(options) | name})
        if self.check_tools and not find_spec("detectron2"):
            raise InputError(requirements.DETECTRON2)
        files = {key: self.optional(getattr(options, key)) for key in ("weights", "classes")}
        if training:
            # How regions are picked from its detections is no concern of training.
            picking = {
                k: getattr(settings.Detector, k)
                for k in ("threshold", "min_regions", "max_regions")
            }
            arguments = {"options": vars(options) | files | picking, "schedule": training.training}
            arguments |= self.annotations(training.annotations)
            trained = Job("train_detector", "faster-rcnn", arguments)
            files = {
                "weights": trained.inside("weights.safetensors"),
                "classes": trained.inside("classes.txt"),
            }
        elif not options.weights:
            raise InputError("Faster R-CNN needs detector.weights, or a detector_training section.")
        return Job("detector", "faster-rcnn", {"options": vars(options) | files})

    def backbone(self, recipe: Recipe) -> Job | None:
        if not recipe.backbone:
            return None
        options = vars(recipe.backbone) | {"name": self.model_name(recipe.backbone.name)}
        return Job("backbone", "dinov2", {"options": options})

    def regions(self, recipe: Recipe) -> Job:
        dataset = self.config.dataset
        if dataset.features:
            arguments = {
                "corpus": self.corpus(),
                "features": self.sources(dataset.features),
                "boxes": self.sources(dataset.boxes),
                "max_regions": recipe.detector.max_regions,
            }
            return Job("import_regions", "imported", arguments, self.losses)
        arguments = {"detector": self.detector(recipe), "images": self.images()}
        # A fault in the captions should show before hours of extraction, not after.
        first = self.losses | {"after": self.corpus()}
        return Job("regions", recipe.detector.kind, arguments, first)

    def features(self, recipe: Recipe) -> Job:
        """The store that the captioner reads its regions from."""
        dataset, reads_boxes = (
            self.config.dataset,
            {"bert", "graph", "gcn"} & {*recipe.model.encoders},
        )
        boxless = dataset.features and not dataset.boxes and Path(dataset.features[0]).is_dir()
        if boxless and (reads_boxes or recipe.backbone):
            raise InputError("This model needs boxes beside imported features: set dataset.boxes.")
        if not (backbone := self.backbone(recipe)):
            return self.regions(recipe)
        if not dataset.images:
            raise InputError("A backbone reads the photographs: set dataset.images.")
        arguments = {"backbone": backbone, "regions": self.regions(recipe), "images": self.images()}
        return Job("features", "dinov2", arguments, self.losses)

    def relation_annotations(self, recipe: Recipe) -> dict[str, Any]:
        if self.config.dataset.features:
            raise InputError(
                "IMP and MOTIFS need a detector to pool union boxes, which imported features lack. "
                "Use updown, transformer or ivrn, or remove relations.annotations for graphs from "
                "geometry."
            )
        options = recipe.relations.annotations
        if not options or options.format == "coco":
            raise InputError("IMP and MOTIFS need relations.annotations, as vrd or visual-genome.")
        return self.annotations(options)

    def relation_model(self, recipe: Recipe, model: str | None = None) -> Job | None:
        """None where graphs come from geometry: by choice, or for want of annotations."""
        options = recipe.relations
        if not model and (options.model == "spatial" or not options.annotations):
            return None
        model, annotated = model or options.model, self.relation_annotations(recipe)
        examples = Job(
            "relation_examples", "pairs", {"detector": self.detector(recipe), **annotated}
        )
        arguments = {
            "examples": examples,
            "annotations": annotated["annotations"],
            "model": model,
            "network": options.network,
            "schedule": options.training,
        }
        return Job("relation_model", model, arguments)

    def graphs(self, recipe: Recipe) -> Job:
        arguments = {"regions": self.regions(recipe), "max_edges": recipe.relations.max_edges}
        if not (model := self.relation_model(recipe)):
            return Job("graphs", "spatial", arguments)
        arguments |= {
            "relation_model": model,
            "detector": self.detector(recipe),
            "images": self.images(),
        }
        return Job("graphs", model.label, arguments, self.losses)

    def spice(self) -> Job | None:
        """A trial of SPICE, which training waits for."""
        if not (jars := self.config.scoring.spice):
            return None
        if self.check_tools:
            requirements.check_java(8)
        return Job("check_spice", "spice", {"jars": self.source(jars)})

    def inputs(self, recipe: Recipe) -> dict[str, Any]:
        graphs = self.graphs(recipe) if recipe.model.reads_graph else None
        return {"corpus": self.corpus(), "regions": self.features(recipe), "graphs": graphs}

    def run(self, variant: str, percent: float, seed: int) -> Job:
        """The last training job of one cell of a table."""
        recipe = self.recipe(variant)
        model, inputs, after = (
            recipe.model.essential(),
            self.inputs(recipe),
            {"after": self.spice()},
        )
        parts = "-".join([model.decoder, *model.encoders])
        bert = pretrained = None
        if "bert" in model.encoders and (recipe.masked.mim or recipe.masked.mrm):
            own = {
                key: getattr(model, key) for key in ("width", "layers", "heads", "layer_dropout")
            }
            arguments = {"corpus": inputs["corpus"], "regions": inputs["regions"], "model": own}
            arguments |= {"options": recipe.masked, "seed": seed}
            bert = Job("pretrain_bert", f"bert-seed-{seed}", arguments, after)

        vocabulary = self.vocabulary(recipe, percent, seed)
        network = inputs | {"vocabulary": vocabulary, "bert": bert, "model": model, "seed": seed}
        if recipe.contrast.enabled:
            arguments = network | {"options": recipe.contrast}
            pretrained = Job("pretrain", f"{parts}-seed-{seed}", arguments, after)

        label = f"{parts}-labels-{percent:g}-seed-{seed}"
        cell = {"decoding": recipe.decoding, "percent": percent, "seed": seed}
        arguments = {
            "pretrained": pretrained,
            "options": recipe.finetune,
            "max_length": recipe.words.max_length,
        }
        job = Job("finetune", label, network | cell | arguments, after)
        if recipe.scst.enabled:
            job = Job("scst", label, inputs | cell | {"start": job, "options": recipe.scst})
        return job
