"""Region BERT's pre-training: Match Image Modeling and Masked Region Modeling."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenecap.kernels import Linear
from scenecap.models.batch import Images
from scenecap.models.encoders import RegionBert
from scenecap.models.standardise import NORM, Standardise
from scenecap.settings import Masked
from scenecap.training import devices
from scenecap.training.inputs import Inputs
from scenecap.training.trainer import Loss, Objective


def mask_regions(images: Images, strangers: Tensor) -> tuple[Tensor, Tensor]:
    """Choose 10% of regions; zero 80% of those, swap 10% for `strangers` (B, N, D), and leave
    10%. Returns the new features and the choice (B, N)."""
    choice, fate = torch.rand(2, *images.mask.shape, device=images.mask.device)
    chosen = images.mask & (choice < 0.1)
    zeroed, swapped = chosen & (fate < 0.8), chosen & (fate >= 0.9)
    features = torch.where(swapped[..., None], strangers, images.features)
    return features * ~zeroed[..., None], chosen


class MaskedRegions(Objective):
    model: RegionBert

    def __init__(
        self, model: RegionBert, options: Masked, inputs: Inputs, rows: np.ndarray
    ) -> None:
        super().__init__()
        self.model, self.options, self.inputs = model, options, inputs
        self.rows, self.size = rows, len(rows)
        self.standardise = Standardise(inputs.sizes())
        self.standardise.fit(inputs.specimen(rows))
        self.match = Linear(model.size, 1)
        self.rebuild = Linear(model.size, inputs.sizes().features)

    def load(self, examples: np.ndarray, rng: np.random.Generator) -> tuple[Images, Images]:
        """Each image with another, drawn from the whole training split."""
        others = (examples + rng.integers(1, self.size, len(examples))) % self.size
        own, other = (self.inputs.images(self.rows[at], self.device) for at in (examples, others))
        return own, other

    def forward(self, batch: tuple[Images, Images]) -> Loss:
        images, others = map(self.standardise, batch)
        shown, losses = replace(images), []
        if self.options.mim:
            matched = torch.rand_like(images.whole[:, :1]) < 0.5
            shown.whole = torch.where(matched, images.whole, others.whole)
        if self.options.mrm:
            picks = torch.rand_like(images.boxes[..., :1]) * others.mask.sum(1)[:, None, None]
            strangers = others.features.take_along_dim(picks.long(), 1)
            shown.features, chosen = mask_regions(images, strangers)
        tokens = self.model.tokens(shown)
        if self.options.mim:  # Eq. 4
            logits = self.match(tokens[:, 0]).float()
            loss = F.binary_cross_entropy_with_logits(logits, matched.float(), reduction="sum")
            losses.append(loss / devices.average(len(logits), self.device))
        if self.options.mrm:  # Eq. 5, per dimension so that it does not drown Eq. 4
            unit_variance = images.features[chosen] * images.features.shape[2] ** 0.5 / NORM
            errors = self.rebuild(tokens[:, 1:][chosen]) - unit_variance
            losses.append(errors.square().mean(1).sum() / devices.average(len(errors), self.device))
        return Loss(torch.stack(losses).sum())
