"""What every detector offers, and how photographs pass through one."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from scenecap import settings
from scenecap.data.photos import try_photo
from scenecap.errors import InputError
from scenecap.kernels import default_device
from scenecap.store import Layout, Row

T = TypeVar("T")
BATCH_PIXELS = 500_000
MAX_FLOAT16 = 65504


class Detections(NamedTuple):
    boxes: Tensor
    scores: Tensor
    labels: Tensor


@dataclass
class Sight:
    """One photograph after the backbone. `pool` maps any boxes (K, 4) to features (K, D)."""

    size: tuple[int, int]
    whole: Tensor
    pool: Callable[[Tensor], Tensor]
    found: Detections | None = None


class Eye(ABC):
    """A frozen network that gives features for any box of a photograph."""

    feature_size: int
    whole_size: int
    short_side: int
    device = default_device()

    @abstractmethod
    def input_size(self, width: int, height: int) -> tuple[int, int]: ...

    @abstractmethod
    def see(self, pixels: Tensor, sizes: list[tuple[int, int]], detect: bool) -> list[Sight]:
        """`pixels` is (B, 3, H, W), RGB from 0 to 255; `sizes` are the photographs' own."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def feature_layout(self, regions: int) -> Layout:
        return feature_layout(regions, self.feature_size, self.whole_size)

    @torch.no_grad()
    def look(
        self, paths: Sequence[Path], use: Callable[[int, Sight], T], detect: bool = False
    ) -> list[T | InputError]:
        """`use(index, sight)` for each photograph, or the reason it could not be read.

        Only photographs of one size share a batch, because padding would change features.
        """
        results: dict[int, Any] = {}

        def readable() -> Iterator[tuple[int, Tensor, tuple[int, int]]]:
            for index, path in enumerate(paths):
                if isinstance(photo := try_photo(path, self.short_side), InputError):
                    results[index] = photo
                else:
                    size = photo.info["size"]
                    yield index, to_pixels(photo, self.input_size(*size)), size

        for batch in _batches_of_one_size(readable()):
            indices, images, sizes = zip(*batch, strict=True)
            pixels = torch.stack(images).to(self.device).permute(0, 3, 1, 2).float()
            for index, sight in zip(indices, self.see(pixels, list(sizes), detect), strict=True):
                results[index] = use(index, sight)
        return [results[index] for index in range(len(paths))]


def _batches_of_one_size(items: Iterable[tuple[int, Tensor, T]]) -> Iterator[list[Any]]:
    waiting = defaultdict(list)
    for item in items:
        height, width, _ = item[1].shape
        waiting[height, width].append(item)
        if len(waiting[height, width]) * height * width >= BATCH_PIXELS:
            yield waiting.pop((height, width))
    yield from waiting.values()


def fit_within(options: settings.Detector, width: int, height: int) -> tuple[int, int]:
    scale = min(options.short_side / min(width, height), options.long_side / max(width, height))
    return max(32, int(width * scale + 0.5)), max(32, int(height * scale + 0.5))


def to_pixels(photo: Image.Image, size: tuple[int, int]) -> Tensor:
    """(H, W, 3), uint8."""
    return torch.from_numpy(np.array(photo.resize(size, Image.Resampling.BILINEAR)))


def as_row(**tensors: Tensor) -> Row:
    """For a store, whose float16 must not overflow."""
    return {
        key: (value.clamp(-MAX_FLOAT16, MAX_FLOAT16) if value.is_floating_point() else value)
        .cpu()
        .numpy()
        for key, value in tensors.items()
    }


def feature_layout(regions: int, feature_size: int, whole_size: int) -> Layout:
    return {"features": ((regions, feature_size), "float16"), "whole": ((whole_size,), "float16")}


def region_layout(regions: int, feature_size: int, whole_size: int) -> Layout:
    return feature_layout(regions, feature_size, whole_size) | {
        "count": ((), "int16"),
        "size": ((2,), "int32"),
        "boxes": ((regions, 4), "float32"),
        "labels": ((regions,), "int16"),
        "scores": ((regions,), "float32"),
    }


class Detector(Eye):
    classes: list[str]

    def __init__(self, options: settings.Detector) -> None:
        self.options, self.short_side = options, options.short_side

    @property
    def layout(self) -> Layout:
        return region_layout(self.options.max_regions, self.feature_size, self.whole_size)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return fit_within(self.options, width, height)

    def select(self, found: Detections) -> Detections:
        """The confident detections within the count's bounds; failing any, the whole image."""
        if not len(found.boxes):
            boxes, scores, labels = found
            whole = boxes.new_tensor([[0, 0, 1, 1]])
            return Detections(whole, scores.new_zeros(1), labels.new_full((1,), -1))
        confident = int((found.scores >= self.options.threshold).sum())
        count = min(max(confident, self.options.min_regions), self.options.max_regions)
        best = found.scores.argsort(descending=True, stable=True)[:count]
        return Detections(found.boxes[best].clamp(0, 1), found.scores[best], found.labels[best])

    def regions(self, sight: Sight) -> Row:
        assert sight.found is not None
        row = as_row(
            **sight.found._asdict(), features=sight.pool(sight.found.boxes), whole=sight.whole
        )
        return row | {"count": np.array(len(row["boxes"])), "size": np.array(sight.size)}
