"""Rewards for photographs without captions, borrowed from the captioned ones that look alike."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenecap.models.layers import masked_mean
from scenecap.regions.boxes import area
from scenecap.training.captioning import Captioned, Reward
from scenecap.training.inputs import Inputs

BATCH, RIDGE = 256, 1.0
KEYS = ("whole", "features", "boxes", "scores")


def looks(inputs: Inputs, rows: Sequence[int]) -> Tensor:
    """Unit vectors (len(rows), ·) of each image's global feature and mean region, both centred.
    The mean leans towards large, confident regions, which captions are about."""
    wholes, regions = [], []
    for start in range(0, len(rows), BATCH):
        stored = inputs.regions.read(rows[start : start + BATCH], *KEYS)
        whole, features, boxes, scores = (torch.from_numpy(stored[key]).float() for key in KEYS)
        wholes.append(whole)
        regions.append(masked_mean(features, scores**4 * area(boxes).sqrt() + 1e-9))
    halves = (F.normalize(half - half.mean(0)) for half in map(torch.cat, (wholes, regions)))
    return F.normalize(torch.cat([*halves], 1))


def regression_weights(wanted: Tensor, known: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each of `wanted` (B, D): its `count` nearest of `known` (L, D), and their weights in a
    ridge regression on exp(cosine − 1). Unlike an average, it discounts neighbours that repeat
    each other, and subtracts what a neighbour shows but this image does not."""
    closeness, nearest = (wanted @ known.T).topk(min(count, len(known)))
    chosen = known[nearest]
    among = (chosen @ chosen.mT - 1).exp() + RIDGE * torch.eye(nearest.shape[1])
    return nearest, torch.linalg.solve(among, (closeness - 1).exp())


def carries_over(documents: np.ndarray, n: np.ndarray) -> np.ndarray:
    """A neighbour's phrase is less likely to fit this photograph if it is rare, or long."""
    return (1 - 0.7 / documents) * 0.75 ** (n - 1)


class BorrowedReward:
    """A caption's CIDEr-D against each neighbour's references, regressed to this photograph.

    `vectors` are the looks of all examples; the first are those of the `captioned` images.
    """

    def __init__(
        self, words: Sequence[str], captioned: Sequence[Captioned], vectors: Tensor, neighbours: int
    ) -> None:
        known = vectors[: len(captioned)]
        found = [regression_weights(part, known, neighbours) for part in vectors.split(BATCH)]
        self.nearest, self.weights = (torch.cat(side).numpy() for side in zip(*found, strict=True))
        self.reward = Reward(words, captioned, carries_over)

    def __call__(self, sentences: list[list[int]], examples: np.ndarray) -> np.ndarray:
        rewards = self.reward(sentences, self.nearest[examples])
        return np.einsum("bsk,bk->bs", rewards, self.weights[examples])
