"""Networks from Hugging Face: DETR as a detector, and DINOv2 as a source of features."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from scenecap import settings
from scenecap.errors import InputError
from scenecap.kernels import mixed_precision
from scenecap.regions.boxes import average_pool
from scenecap.regions.detector import Detections, Detector, Eye, Sight
from scenecap.regions.folding import freeze

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def _load(kind: Any, source: str | Path) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if not isinstance(config, kind.config_class):
            raise ValueError(f"it is a {config.model_type} model, not a {kind.__name__}")
        return kind.from_pretrained(source, config=config, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise InputError(f"The model {source} cannot be loaded: {error}") from error


def _normalise(pixels: Tensor) -> Tensor:
    mean, spread = pixels.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[
        ..., None, None
    ]
    return (pixels / 255 - mean) / spread


class Detr(Detector):
    """Boxes from DETR's decoder; features averaged over each box from its backbone's last map."""

    def __init__(self, options: settings.Detector, folder: Path | None = None) -> None:
        super().__init__(options)
        self.source = folder or options.architecture
        self.network = _load(transformers.DetrForObjectDetection, self.source)
        freeze(self.network, self.device)
        self.classes = [name for _, name in sorted(self.network.config.id2label.items())]
        self.backbone = self.network.model.backbone
        self.feature_size = self.whole_size = self.backbone.intermediate_channel_sizes[-1]

    def see(self, pixels: Tensor, sizes: list[tuple[int, int]], detect: bool) -> list[Sight]:
        maps: list[Tensor] = []
        with self.backbone.register_forward_hook(lambda _, __, out: maps.append(out[-1][0])):
            network = self.network if detect else self.backbone
            output = network(_normalise(pixels), torch.ones_like(pixels[:, 0]))
        sights = [
            Sight(size, grid.mean((1, 2)), partial(average_pool, grid))
            for size, grid in zip(sizes, maps[0], strict=True)
        ]
        if detect:
            scores, labels = output.logits.softmax(-1)[..., :-1].max(-1)
            centres, extents = output.pred_boxes.chunk(2, -1)
            boxes = torch.cat([centres - extents / 2, centres + extents / 2], -1)
            for sight, *found in zip(sights, boxes, scores, labels, strict=True):
                sight.found = self.select(Detections(*found))
        return sights

    def save(self, folder: Path) -> None:
        _load(transformers.DetrForObjectDetection, self.source).save_pretrained(folder)


class Dino(Eye):
    """Patch tokens averaged over each box; the class token stands for the whole image."""

    def __init__(self, options: settings.Backbone, folder: Path | None = None) -> None:
        self.short_side = options.side
        self.network = _load(transformers.Dinov2Model, folder or options.name)
        freeze(self.network, self.device)
        self.feature_size = self.whole_size = self.network.config.hidden_size

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return self.short_side, self.short_side

    def see(self, pixels: Tensor, sizes: list[tuple[int, int]], detect: bool) -> list[Sight]:
        with mixed_precision(self.device):
            tokens = self.network(_normalise(pixels)).last_hidden_state.float()
        cells = self.short_side // self.network.config.patch_size
        return [
            Sight(size, image[0], partial(average_pool, image[1:].T.unflatten(1, (cells, cells))))
            for size, image in zip(sizes, tokens, strict=True)
        ]

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
