"""The stages that turn photographs into region stores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from scenecap import settings
from scenecap.data.photos import find_photos
from scenecap.errors import InputError
from scenecap.files import read_record, write_record
from scenecap.regions.detector import Detector, Eye, Sight, as_row, region_layout
from scenecap.requirements import DETECTRON2
from scenecap.store import Part, Row, Store, fill


def open_detector(options: settings.Detector, folder: Path | None = None) -> Detector:
    """`folder` holds what `Detector.save` wrote; without it the settings name the weights."""
    if options.kind == "detr":
        from scenecap.regions.pretrained import Detr

        return Detr(options, folder)
    if not find_spec("detectron2"):
        raise InputError(DETECTRON2)
    from scenecap.regions.faster_rcnn import FasterRcnn

    return FasterRcnn(options, folder)


def open_backbone(options: settings.Backbone, folder: Path | None = None) -> Eye:
    from scenecap.regions.pretrained import Dino

    return Dino(options, folder)


def prepare_detector(out: Path, options: settings.Detector) -> None:
    """Fetch and check the weights once, so that every later stage reads the same ones."""
    open_detector(options).save(out / "network")
    write_record(out / "detector.json", options=vars(options), identity=out.name)


def prepare_backbone(out: Path, options: settings.Backbone) -> None:
    open_backbone(options).save(out / "network")
    write_record(out / "backbone.json", options=vars(options), identity=out.name)


def load_detector(folder: Path) -> Detector:
    options = settings.Detector(**read_record(folder / "detector.json")["options"])
    return open_detector(options, folder / "network")


def load_backbone(folder: Path) -> Eye:
    options = settings.Backbone(**read_record(folder / "backbone.json")["options"])
    return open_backbone(options, folder / "network")


def revisit(
    eye: Eye, regions: Store, images: Sequence[Path], use: Callable[[Sight, Row], Row]
) -> Callable[[range], list[Row | InputError]]:
    """For `fill`: look again at a block's photographs, each with the regions found in it."""
    photos = find_photos(images)

    def compute(block: range) -> list[Row | InputError]:
        stored = regions.read(block)
        paths = [photos[regions.names[row]] for row in block]
        return eye.look(paths, lambda index, sight: use(sight, unpad(stored, index)))

    return compute


def unpad(regions: Row, index: int) -> Row:
    count = regions["count"][index]
    per_region = ("boxes", "labels", "scores", "features")
    return {k: v[index, :count] if k in per_region else v[index] for k, v in regions.items()}


@dataclass
class Region:
    """`box` is x1, y1, x2, y2 in pixels of the upright photograph."""

    label: str
    score: float
    box: list[float]


def regions_in(row: Row, classes: Sequence[str]) -> list[Region]:
    boxes = (row["boxes"].astype(float) * np.tile(row["size"], 2)).round(1).tolist()
    return [
        Region(classes[label] if label >= 0 else "region", round(float(score), 3), box)
        for label, score, box in zip(row["labels"], row["scores"], boxes, strict=True)
    ]


def repool(sight: Sight, regions: Row) -> Row:
    """The same regions with another network's features."""
    boxes = torch.from_numpy(regions["boxes"]).to(sight.whole.device)
    return regions | as_row(features=sight.pool(boxes), whole=sight.whole)


def extract_features(
    out: Path, part: Part, backbone: Path, regions: Path, images: Sequence[Path]
) -> None:
    eye, store = load_backbone(backbone), Store(regions)
    layout = region_layout(store.columns["boxes"].shape[0], eye.feature_size, eye.whole_size)
    source = f"{store.record['source']}+{backbone.name}"
    compute = revisit(eye, store, images, repool)
    fill(out, store.names, layout, compute, part, source=source, classes=store.record["classes"])
