"""`relations.csv`: IMP and MOTIFS beside the frequency prior, on held-out annotated images."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import torch

from scenecap.data.annotations import Annotated, AnnotationSet
from scenecap.data.photos import find_photos
from scenecap.files import write_record
from scenecap.graphs.extract import load_relation_model
from scenecap.graphs.pairs import Candidates
from scenecap.graphs.recall import Recall, Triplets
from scenecap.progress import progress
from scenecap.regions.detector import Sight
from scenecap.regions.extract import load_detector
from scenecap.store import BLOCK
from scenecap.training.relations import predict_triplets, true_boxes

TASKS = ("PredCls", "SGCls", "SGDet")


def score_relations(
    out: Path,
    detector: Path,
    annotations: Path,
    images: Sequence[Path],
    models: Mapping[str, Path],
) -> None:
    """The prior has no classifier of its own: in SGCls and SGDet it takes MOTIFS's labels."""
    eye, annotated, photos = (
        load_detector(detector),
        AnnotationSet(annotations),
        find_photos(images),
    )
    networks = {name: load_relation_model(folder) for name, folder in models.items()}
    systems = {"frequency": partial(predict_triplets, networks["motifs"], prior_only=True)}
    systems |= {name: partial(predict_triplets, network) for name, network in networks.items()}
    recalls: dict[tuple[str, str], Recall] = defaultdict(Recall)

    def score(own: list[Annotated], index: int, sight: Sight) -> None:
        assert sight.found is not None
        boxes = true_boxes(own[index], sight)
        labels = torch.tensor(own[index].labels, device=boxes.device)
        triplets = labels.new_tensor(own[index].triplets)
        truth = Triplets.of(boxes, labels, triplets[:, :2], triplets[:, 2])
        given = Candidates.of(sight, boxes, labels)
        views = (given, replace(given, labels=None), Candidates.of(sight, sight.found.boxes))
        for (task, view), name in product(zip(TASKS, views, strict=True), systems):
            weights = sight.found.scores if task == "SGDet" else None
            recalls[task, name].add(truth, systems[name](view, weights=weights))

    rows, covered = annotated.rows("test"), 0
    for start in progress(range(0, len(rows), BLOCK), "relations"):
        own = list(annotated.images(rows[start : start + BLOCK]))
        results = eye.look([photos[image.name] for image in own], partial(score, own), detect=True)
        covered += results.count(None)
    table = [
        {"model": name, "task": task, "test_images": covered, **recall.scores()}
        for (task, name), recall in recalls.items()
    ]
    write_record(out / "recall.json", rows=table)
