"""Box geometry. Boxes are (..., 4): x1, y1, x2, y2 as shares of the image's width and height."""

import torch
from torch import Tensor

GEOMETRY, PAIR_GEOMETRY = 6, 19


def geometry(boxes: Tensor) -> Tensor:
    """EIVRN's positional feature (§3.2.1): four edges, width and height. (..., 4) → (..., 6)."""
    return torch.cat([boxes, boxes[..., 2:] - boxes[..., :2]], -1)


def union(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], -1)


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def intersection(a: Tensor, b: Tensor) -> Tensor:
    sides = a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])
    return sides.clamp(min=0).prod(-1)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Of corresponding boxes; broadcast for all pairs."""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-12)


def centre(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def pair_geometry(a: Tensor, b: Tensor) -> Tensor:
    """Both boxes, their offset and size ratio, and how much they cover each other: (..., 19)."""
    size_a, size_b = ((box[..., 2:] - box[..., :2]).clamp(min=1e-3) for box in (a, b))
    shared = intersection(a, b)
    cover = torch.stack([iou(a, b), shared / size_a.prod(-1), shared / size_b.prod(-1)], -1)
    offset = 2 * (centre(b) - centre(a)) / (size_a + size_b)
    return torch.cat([geometry(a), geometry(b), offset.asinh(), (size_b / size_a).log(), cover], -1)


def average_pool(grid: Tensor, boxes: Tensor) -> Tensor:
    """Each box's exact area-weighted mean of a feature map: (C, H, W), (K, 4) → (K, C)."""

    def overlap(low: Tensor, high: Tensor, cells: int) -> Tensor:
        edges = torch.arange(cells, device=grid.device)
        start = (low * cells).clamp(0, cells - 0.01)[:, None]
        stop = (high[:, None] * cells).maximum(start + 0.01)
        return (stop.minimum(edges + 1) - start.maximum(edges)).clamp(min=0)

    rows = overlap(boxes[:, 1], boxes[:, 3], grid.shape[1])
    columns = overlap(boxes[:, 0], boxes[:, 2], grid.shape[2])
    weights = (rows[:, :, None] * columns[:, None]).flatten(1)
    return (weights / weights.sum(1, keepdim=True)) @ grid.flatten(1).T
