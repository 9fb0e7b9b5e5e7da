"""Training Faster R-CNN on annotated boxes (SGCL Eq. 1, as detectron2 computes it)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage

from scenecap import settings
from scenecap.data.annotations import AnnotationSet
from scenecap.data.photos import find_photos, try_photo
from scenecap.errors import InputError
from scenecap.files import write_text
from scenecap.regions.detector import fit_within, to_pixels
from scenecap.regions.faster_rcnn import as_input, build_network, checkpoint_for
from scenecap.training.trainer import Loss, Objective, Trainer
from scenecap.weights import load_strictly


class Detection(Objective):
    def __init__(
        self,
        network: Any,
        options: settings.Detector,
        annotated: AnnotationSet,
        photos: dict[str, Path],
    ) -> None:
        super().__init__()
        self.model, self.options, self.annotated, self.photos = network, options, annotated, photos
        self.rows = annotated.rows("train")
        self.size = len(self.rows)

    def load(self, examples: np.ndarray, rng: np.random.Generator) -> list[dict[str, Any]]:
        batch = []
        for image in self.annotated.images(self.rows[examples]):
            photo = try_photo(self.photos[image.name], self.options.short_side)
            if isinstance(photo, InputError):
                print(f"Set aside: {photo}")
                continue
            size = fit_within(self.options, *photo.info["size"])
            scale = torch.tensor(size * 2) / torch.tensor(photo.info["size"] * 2)
            instances = Instances(
                size[::-1],
                gt_boxes=Boxes(torch.tensor(image.boxes) * scale),
                gt_classes=torch.tensor(image.labels),
            )
            pixels = as_input(self.model, to_pixels(photo, size).permute(2, 0, 1))
            batch.append({"image": pixels, "instances": instances})
        return batch

    def forward(self, batch: list[dict[str, Any]]) -> Loss:
        with EventStorage():
            try:
                return Loss(torch.stack(list(self.model(batch).values())).sum())
            except FloatingPointError as error:
                raise InputError("The detector diverged: lower its learning_rate.") from error


def train_detector(
    out: Path,
    options: settings.Detector,
    schedule: settings.Schedule,
    annotations: Path,
    images: Sequence[Path],
) -> None:
    """From `options.weights` if given, with a new box predictor; else from random weights."""
    torch.manual_seed(0)
    annotated = AnnotationSet(annotations)
    network = build_network(options.architecture, len(annotated.classes))
    if options.weights:
        start = checkpoint_for(network, Path(options.weights), options.architecture)
        fresh = {k: v for k, v in network.state_dict().items() if "box_predictor" in k}
        load_strictly(network, start | fresh, Path(options.weights))
    objective = Detection(network, options, annotated, find_photos(images))
    Trainer(objective, schedule, seed=0).fit(out)
    write_text(out / "classes.txt", "\n".join(annotated.classes))
