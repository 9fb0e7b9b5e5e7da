"""Training IMP and MOTIFS on the frozen detector's features of annotated boxes."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenecap.data.annotations import Annotated, AnnotationSet
from scenecap.data.photos import find_photos
from scenecap.errors import InputError
from scenecap.files import write_record
from scenecap.graphs.networks import NETWORKS, RelationModel
from scenecap.graphs.pairs import Candidates, nearby, union_features
from scenecap.graphs.recall import Recall, Triplets
from scenecap.regions.detector import Sight, as_row
from scenecap.regions.extract import load_detector
from scenecap.settings import RelationNetwork, Schedule
from scenecap.store import Layout, Part, Row, Store, fill
from scenecap.training.trainer import Loss, Objective, Trainer

MAX_OBJECTS, MAX_PAIRS, MAX_VALIDATION = 32, 96, 2000


def true_boxes(image: Annotated, sight: Sight) -> Tensor:
    """As shares of the photograph's real size, since a stated size can be wrong."""
    like = sight.whole.float()
    return (like.new_tensor(image.boxes) / like.new_tensor(sight.size * 2)).clamp(0, 1)


def _example(image: Annotated, sight: Sight, seed: int) -> Row:
    """Every annotated triplet, then as many of the filter's other pairs as fit, as background."""
    rng = np.random.default_rng(seed)
    boxes = true_boxes(image, sight)[:MAX_OBJECTS]
    annotated = [list(triplet) for triplet in image.triplets if max(triplet[:2]) < MAX_OBJECTS]
    related = {tuple(triplet[:2]) for triplet in annotated}
    others = [
        [*p, 0] for p in nearby(boxes, sight.size).nonzero().tolist() if tuple(p) not in related
    ]
    rng.shuffle(others)
    triplets = torch.tensor((annotated + others)[:MAX_PAIRS], device=boxes.device)
    unions = union_features(sight, boxes, triplets[:, :2])
    return as_row(boxes=boxes, features=sight.pool(boxes), triplets=triplets, unions=unions) | {
        "labels": np.array(image.labels[:MAX_OBJECTS]),
        "counts": np.array([len(boxes), len(triplets)]),
    }


def extract_examples(
    out: Path, part: Part, detector: Path, annotations: Path, images: Sequence[Path]
) -> None:
    eye, annotated, photos = (
        load_detector(detector),
        AnnotationSet(annotations),
        find_photos(images),
    )
    layout: Layout = {
        "counts": ((2,), "int16"),
        "boxes": ((MAX_OBJECTS, 4), "float32"),
        "labels": ((MAX_OBJECTS,), "int16"),
        "features": ((MAX_OBJECTS, eye.feature_size), "float16"),
        "triplets": ((MAX_PAIRS, 3), "int16"),
        "unions": ((MAX_PAIRS, eye.feature_size), "float16"),
    }

    def compute(block: range) -> list[Row | InputError]:
        own = list(annotated.images(block))
        paths = [photos[image.name] for image in own]
        return eye.look(paths, lambda index, sight: _example(own[index], sight, block[index]))

    fill(out, annotated.names, layout, compute, part, source=detector.name)


class Relations(Objective):
    model: RelationModel

    def __init__(self, model: RelationModel, store: Store, annotated: AnnotationSet) -> None:
        super().__init__()
        self.model, self.store = model, store
        self.rows, self.held_out = (
            rows[store.read(rows, "counts")["counts"][:, 0] > 0]
            for rows in (annotated.rows("train"), annotated.rows("val")[:MAX_VALIDATION])
        )
        self.size = len(self.rows)
        counts = model.counts.numpy()
        stored = store.read(self.rows, "counts", "labels", "triplets").values()
        for (_, pairs), labels, triplets in zip(*stored, strict=True):
            subjects, targets, predicates = triplets[:pairs].T
            np.add.at(counts, (labels[subjects], labels[targets], predicates), 1)

    def _read(self, rows: np.ndarray) -> tuple[Candidates, Tensor]:
        stored = self.store.read(rows)
        objects, pairs = stored["counts"].astype(int).T

        def take(key: str, counts: np.ndarray, dtype: torch.dtype = torch.float) -> Tensor:
            real = stored[key][np.arange(stored[key].shape[1]) < counts[:, None]]
            return torch.from_numpy(real).to(self.device, dtype)

        triplets = take("triplets", pairs, torch.long)
        starts = torch.from_numpy((objects.cumsum() - objects).repeat(pairs)).to(self.device)
        candidates = Candidates(
            objects.tolist(),
            take("features", objects),
            take("boxes", objects),
            triplets[:, :2] + starts[:, None],
            take("unions", pairs),
            take("labels", objects, torch.long),
        )
        return candidates, triplets[:, 2]

    def load(self, examples: np.ndarray, rng: np.random.Generator) -> tuple[Candidates, Tensor]:
        return self._read(self.rows[examples])

    def forward(self, batch: tuple[Candidates, Tensor]) -> Loss:
        candidates, answers = batch
        assert candidates.labels is not None
        found = self.model(candidates, answers)
        weights = torch.where(answers > 0, 1, self.model.options.background_weight)
        losses = F.cross_entropy(found.predicates, answers, reduction="none")
        objects = F.cross_entropy(found.objects, candidates.labels)
        return Loss((losses * weights).sum() / weights.sum() + objects)

    def validate(self) -> float:
        """Recall@20 and @50 in PredCls and SGCls, averaged: captioning needs objects too."""
        recall = Recall()
        for row in self.held_out:
            image, answers = self._read(row[None])
            labels = image.labels
            assert labels is not None
            related = answers > 0
            truth = Triplets.of(image.boxes, labels, image.pairs[related], answers[related])
            # A pair with two annotated predicates is stored twice, which would give it away.
            first = np.unique(image.pairs.cpu(), axis=0, return_index=True)[1]
            image.pairs, image.unions = image.pairs[first], image.unions[first]
            for image.labels in (labels, None):
                recall.add(truth, predict_triplets(self.model, image))
        scores = recall.scores()
        return fmean([scores["recall_20"], scores["recall_50"]])


def predict_triplets(
    model: RelationModel, image: Candidates, prior_only: bool = False, weights: Tensor | None = None
) -> Triplets:
    """With `image.labels`, PredCls; without, the model labels the boxes too. `weights` are the
    detector's confidence in each box."""
    found = model(image)
    confidence, labels = found.objects.softmax(1).max(1)
    if image.labels is not None:
        confidence, labels = torch.ones_like(confidence), image.labels
    logits = model.prior(labels, image.pairs) if prior_only else found.predicates
    confidence = confidence if weights is None else confidence * weights
    return Triplets.ranked(image.boxes, labels, confidence, image.pairs, logits)


def train_relations(
    out: Path,
    examples: Path,
    annotations: Path,
    model: str,
    network: RelationNetwork,
    schedule: Schedule,
) -> None:
    torch.manual_seed(0)
    store, annotated = Store(examples), AnnotationSet(annotations)
    features = store.columns["features"].shape[1]
    learner = NETWORKS[model](network, features, len(annotated.classes), len(annotated.predicates))
    Trainer(Relations(learner, store, annotated), schedule, seed=0).fit(out)
    write_record(
        out / "relations.json",
        model=model,
        network=vars(network),
        features=features,
        classes=annotated.classes,
        predicates=annotated.predicates,
        identity=out.name,
    )
