"""Recall@K and mean recall of triplets, with the graph constraint (one predicate a pair)."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from scenecap.regions.boxes import iou

CUTOFFS = (20, 50, 100)


class Triplets(NamedTuple):
    """labels (T, 3): subject class, object class, predicate. boxes (T, 2, 4)."""

    labels: Tensor
    boxes: Tensor

    @classmethod
    def of(cls, boxes: Tensor, classes: Tensor, pairs: Tensor, predicates: Tensor) -> "Triplets":
        return cls(torch.cat([classes[pairs], predicates[:, None]], 1), boxes[pairs])

    @classmethod
    def ranked(
        cls, boxes: Tensor, classes: Tensor, confidence: Tensor, pairs: Tensor, logits: Tensor
    ) -> "Triplets":
        """Each pair's best predicate, by the product of its and its two objects' probabilities."""
        scores, predicates = logits.float().softmax(1)[:, 1:].max(1)
        best = (scores * confidence[pairs].prod(1)).argsort(descending=True, stable=True)
        best = best[: max(CUTOFFS)]
        return cls.of(boxes, classes, pairs[best], predicates[best] + 1)


class Recall:
    def __init__(self) -> None:
        self._images: list[list[float]] = []
        self._by_predicate: dict[int, list[list[float]]] = defaultdict(list)

    def add(self, truth: Triplets, ranked: Triplets) -> None:
        """A triplet is found if the labels agree and both boxes overlap at IoU ≥ 0.5."""
        match = (truth.labels[:, None] == ranked.labels).all(-1)
        match &= (iou(truth.boxes[:, None], ranked.boxes) >= 0.5).all(-1)
        found = torch.stack([match[:, :cutoff].any(1) for cutoff in CUTOFFS], 1).float()
        self._images.append(found.mean(0).tolist())
        for predicate in truth.labels[:, 2].unique().tolist():
            own = found[truth.labels[:, 2] == predicate]
            self._by_predicate[predicate].append(own.mean(0).tolist())

    def scores(self) -> dict[str, float]:
        """Times 100. Mean recall averages over the predicates that occur."""

        def mean(rows: list[list[float]]) -> list[float]:
            return [fmean(column) for column in zip(*rows, strict=True)]

        per_predicate = [mean(rows) for rows in self._by_predicate.values()]
        return {
            f"{name}_{cutoff}": 100 * value
            for name, rows in (("recall", self._images), ("mean_recall", per_predicate))
            for cutoff, value in zip(CUTOFFS, mean(rows), strict=True)
        }
