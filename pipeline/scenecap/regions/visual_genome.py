"""How the bottom-up attention detector (Anderson et al. 2018) differs from a stock R101-C4."""

from typing import Any

import torch
from torch import Tensor, nn

from scenecap.errors import InputError
from scenecap.regions.boxes import iou

CONFIG = {
    "MODEL.RESNETS.DEPTH": 101,
    "MODEL.PIXEL_MEAN": [102.9801, 115.9465, 122.7717],
    "MODEL.ANCHOR_GENERATOR.SIZES": [[64, 128, 256, 512]],
    "MODEL.RPN.CONV_DIMS": [512],
    "MODEL.RPN.PRE_NMS_TOPK_TEST": 6000,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 300,
    "MODEL.ROI_HEADS.NUM_CLASSES": 1600,
    "MODEL.ROI_BOX_HEAD.POOLER_TYPE": "ROIPool",
}
ANCHORS = "proposal_generator.anchor_generator.cell_anchors.0"
ATTRIBUTE_HEAD = tuple(
    f"roi_heads.box_predictor.{name}." for name in ("cls_embedding", "fc_attr", "attr_score")
)
NMS_THRESHOLD = 0.3


class _CaffeStem(nn.Module):
    def __init__(self, convolution: nn.Module) -> None:
        super().__init__()
        self.conv1 = convolution

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.max_pool2d(self.conv1(x).relu_(), 3, stride=2, ceil_mode=True)


def adapt(network: Any) -> None:
    """The differences that no config key reaches. They change no weight's shape, so without
    them the checkpoint would load cleanly and give wrong features."""
    network.backbone.stem = _CaffeStem(network.backbone.stem.conv1)
    first = network.roi_heads.res5[0]
    first.conv1.stride = first.shortcut.stride = (1, 1)
    for block in network.roi_heads.res5:
        block.conv2.dilation = block.conv2.padding = (2, 2)


def convert(state: dict[str, Tensor], network: Any) -> dict[str, Tensor]:
    """Install the checkpoint's own anchors, and leave out what only predicts attributes."""
    anchors = next(iter(network.proposal_generator.anchor_generator.cell_anchors))
    if ANCHORS not in state or state[ANCHORS].shape != anchors.shape:
        raise InputError(f"This is not the Visual Genome detector: it lacks a 12×4 {ANCHORS}.")
    anchors.copy_(state[ANCHORS])
    return {
        key: value
        for key, value in state.items()
        if not key.startswith((ANCHORS, *ATTRIBUTE_HEAD)) and "num_batches_tracked" not in key
    }


def rank(boxes: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As Caffe does: score each proposal by its best class among those in which it survives
    per-class NMS. All classes are suppressed together, one rank at a time.

    boxes (K, 4), probabilities (K, C + 1) with the background last → boxes, scores, labels.
    """
    scores = probabilities[:, :-1].T
    overlapping = (iou(boxes[:, None], boxes) > NMS_THRESHOLD).fill_diagonal_(False)
    alive = torch.ones_like(scores, dtype=torch.bool, memory_format=torch.contiguous_format)
    for next_best in scores.argsort(dim=1, descending=True, stable=True).T:
        alive &= ~(overlapping[next_best] & alive.gather(1, next_best[:, None]))
    return boxes, (scores * alive).amax(0), scores.argmax(0)
