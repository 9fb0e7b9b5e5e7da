"""detectron2's Faster R-CNN: a model-zoo architecture, the Visual Genome one, or a small one."""

import logging
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

with warnings.catch_warnings(action="ignore"):
    from detectron2 import model_zoo
    from detectron2.config import get_cfg
    from detectron2.modeling import BACKBONE_REGISTRY, ResNet, build_model
    from detectron2.modeling.backbone.resnet import BasicBlock, BasicStem
    from detectron2.structures import Boxes, ImageList

from scenecap import settings
from scenecap.data.captions import read_names
from scenecap.errors import InputError
from scenecap.files import read_record, write_record
from scenecap.regions import visual_genome
from scenecap.regions.detector import Detections, Detector, Sight
from scenecap.regions.folding import freeze
from scenecap.weights import load_strictly, read_weights, save_weights

# detectron2 sets off both, and neither is anything that a user can mend.
warnings.filterwarnings("ignore", "torch.meshgrid")
logging.getLogger("iopath.common.file_io").disabled = True

SCORE_FLOOR = 0.01
SMALL = {
    "MODEL.BACKBONE.NAME": "small_resnet",
    "MODEL.PIXEL_STD": [58.0] * 3,
    "MODEL.ANCHOR_GENERATOR.SIZES": [[14, 24, 48]],
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[1.0]],
    "MODEL.ANCHOR_GENERATOR.OFFSET": 0.5,
    "MODEL.RPN.IN_FEATURES": ["res3"],
    "MODEL.RPN.IOU_THRESHOLDS": [0.3, 0.5],
    "MODEL.RPN.BATCH_SIZE_PER_IMAGE": 64,
    "MODEL.RPN.PRE_NMS_TOPK_TRAIN": 48,
    "MODEL.RPN.POST_NMS_TOPK_TRAIN": 16,
    "MODEL.RPN.PRE_NMS_TOPK_TEST": 48,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 12,
    "MODEL.ROI_HEADS.NAME": "StandardROIHeads",
    "MODEL.ROI_HEADS.IN_FEATURES": ["res3"],
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 16,
    "MODEL.ROI_HEADS.POSITIVE_FRACTION": 0.6,
    "MODEL.ROI_BOX_HEAD.NAME": "FastRCNNConvFCHead",
    "MODEL.ROI_BOX_HEAD.NUM_FC": 1,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 128,
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 3,
    "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 1,
    "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": True,
}


@BACKBONE_REGISTRY.register()
def small_resnet(cfg: Any, input_shape: Any) -> ResNet:
    """Narrow enough to train from nothing on a CPU."""
    stages = [[BasicBlock(32, 32, norm="BN")], [BasicBlock(32, 64, stride=2, norm="BN")]]
    return ResNet(BasicStem(3, 32, norm="BN"), stages, out_features=["res3"])


def build_network(architecture: str, classes: int | None) -> Any:
    """With random weights. `classes` replaces the architecture's own count."""
    cfg = get_cfg()
    if own := {"small": SMALL, "visual-genome": visual_genome.CONFIG}.get(architecture):
        cfg.merge_from_list([item for pair in own.items() for item in pair])
    else:
        try:
            cfg.merge_from_file(model_zoo.get_config_file(architecture))
        except RuntimeError as error:
            raise InputError(
                f"detector.architecture is {architecture!r}. Faster R-CNN takes small, "
                "visual-genome, or a model-zoo name such as "
                "COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml."
            ) from error
    cfg.MODEL.DEVICE = "cpu"
    cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = SCORE_FLOOR
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = classes or cfg.MODEL.ROI_HEADS.NUM_CLASSES
    network = build_model(cfg)
    if architecture == "visual-genome":
        visual_genome.adapt(network)
    return network


def checkpoint_for(network: Any, path: Path, architecture: str) -> dict[str, Tensor]:
    """A foreign checkpoint's tensors, less those that the network has no use for."""
    state = read_weights(path)
    if architecture == "visual-genome":
        return visual_genome.convert(state, network)
    unused = ("pixel_mean", "pixel_std", "proposal_generator.anchor_generator.")
    return {key: value for key, value in state.items() if not key.startswith(unused)}


def as_input(network: Any, pixels: Tensor) -> Tensor:
    """RGB (..., 3, H, W) in the channel order that the network was trained on."""
    return pixels.flip(-3) if network.input_format == "BGR" else pixels


class FasterRcnn(Detector):
    """A region's feature is the box head's output for its final box."""

    def __init__(self, options: settings.Detector, folder: Path | None = None) -> None:
        super().__init__(options)
        if folder:
            self.weights = folder / "weights.safetensors"
            self.classes = read_record(folder / "classes.json")["classes"]
        else:
            self.weights = Path(options.weights or "")
            self.classes = read_names(Path(options.classes)) if options.classes else []
        self.network = network = build_network(options.architecture, len(self.classes))
        state = checkpoint_for(network, self.weights, options.architecture)
        load_strictly(network, state, self.weights)
        freeze(network, self.device)
        self.heads = network.roi_heads
        self.classes = self.classes or _default_classes(self.heads.num_classes)
        self.feature_size = self.heads.box_predictor.cls_score.in_features
        self.levels = getattr(self.heads, "box_in_features", None) or self.heads.in_features
        self.whole_size = network.backbone.output_shape()[self.levels[-1]].channels

    def _box_features(self, maps: list[Tensor], boxes: list[Any]) -> Tensor:
        if hasattr(self.heads, "res5"):
            return self.heads.res5(self.heads.pooler(maps, boxes)).mean((2, 3))
        return self.heads.box_head(self.heads.box_pooler(maps, boxes))

    def _pool(self, maps: list[Tensor], scale: Tensor, boxes: Tensor) -> Tensor:
        # In pieces, because res5 on hundreds of union boxes at once takes gigabytes.
        parts = (boxes * scale).split(128)
        return torch.cat([self._box_features(maps, [Boxes(part)]) for part in parts])

    def see(self, pixels: Tensor, sizes: list[tuple[int, int]], detect: bool) -> list[Sight]:
        network, (height, width) = self.network, pixels.shape[2:]
        scale = pixels.new_tensor([width, height] * 2)
        normalised = (as_input(network, pixels) - network.pixel_mean) / network.pixel_std
        images = ImageList.from_tensors(list(normalised), network.backbone.size_divisibility)
        levels = network.backbone(images.tensor.contiguous(memory_format=torch.channels_last))
        maps = [levels[level].contiguous() for level in self.levels]  # as RoI pooling wants them
        sights = [
            Sight(
                size,
                maps[-1][index].mean((1, 2)),
                partial(self._pool, [level[index, None] for level in maps], scale),
            )
            for index, size in enumerate(sizes)
        ]
        if detect:
            proposals, _ = network.proposal_generator(images, levels)
            features = self._box_features(maps, [image.proposal_boxes for image in proposals])
            for sight, (boxes, *rest) in zip(
                sights, self._detect(features, proposals), strict=True
            ):
                sight.found = self.select(Detections(boxes / scale, *rest))
        return sights

    def _detect(self, features: Tensor, proposals: list[Any]) -> list[tuple[Tensor, ...]]:
        predictions = self.heads.box_predictor(features)
        if self.options.architecture == "visual-genome":
            probabilities = self.heads.box_predictor.predict_probs(predictions, proposals)
            boxes = [image.proposal_boxes.tensor for image in proposals]
            return list(map(visual_genome.rank, boxes, probabilities))
        found, _ = self.heads.box_predictor.inference(predictions, proposals)
        found = [image[image.pred_boxes.nonempty()] for image in found]
        return [(image.pred_boxes.tensor, image.scores, image.pred_classes) for image in found]

    def save(self, folder: Path) -> None:
        save_weights(folder / "weights.safetensors", read_weights(self.weights))
        write_record(folder / "classes.json", classes=self.classes)


def _default_classes(count: int) -> list[str]:
    from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES

    coco = [category["name"] for category in COCO_CATEGORIES if category["isthing"]]
    return coco if count == len(coco) else [f"class {index}" for index in range(count)]
