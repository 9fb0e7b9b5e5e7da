"""Which pairs of regions to classify, and the batches in which relation models take them."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from scenecap.regions.boxes import centre, intersection, union
from scenecap.regions.detector import Sight


def nearby(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """EIVRN's edge filter (§3.1.1) as an (N, N) mask, for an image of `size` pixels.

    A pair is dropped exactly when IoU = 0 and the distance of the centres exceeds the longest
    side of either box.
    """
    boxes = boxes.double() * boxes.new_tensor([*size, *size])
    longest = (boxes[:, 2:] - boxes[:, :2]).amax(1)
    distance = (centre(boxes)[:, None] - centre(boxes)).norm(dim=-1)
    far = (intersection(boxes[:, None], boxes) == 0) & (
        distance > longest[:, None].maximum(longest)
    )
    return (~far).fill_diagonal_(False)


def union_features(sight: Sight, boxes: Tensor, pairs: Tensor) -> Tensor:
    """(P, 2) → (P, D). A pair's two directions share a box, which is pooled once."""
    if not len(pairs):
        return boxes.new_zeros(0, sight.pool(boxes[:1]).shape[1])
    unordered, inverse = pairs.sort(1).values.unique(dim=0, return_inverse=True)
    return sight.pool(union(*boxes[unordered].unbind(1)))[inverse]


@dataclass
class Candidates:
    """The regions of one or more images, end to end, and the pairs to classify.

    features (N, D), boxes (N, 4), labels (N,) where known, pairs (P, 2) into N, unions (P, D).
    """

    counts: list[int]
    features: Tensor
    boxes: Tensor
    pairs: Tensor
    unions: Tensor
    labels: Tensor | None = None

    @classmethod
    def of(cls, sight: Sight, boxes: Tensor, labels: Tensor | None = None) -> "Candidates":
        pairs = nearby(boxes, sight.size).nonzero()
        unions = union_features(sight, boxes, pairs)
        return cls([len(boxes)], sight.pool(boxes), boxes, pairs, unions, labels)
