"""The other side of each row: a checkout of ImageCaptioning.pytorch, a library's own way, or the
literal equations in `tests/reference.py`."""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import zarr
from pycocoevalcap.cider.cider import Cider

from benchmarks import ours
from benchmarks.workload import COPIES, MAX_WORDS, STORED_IMAGES, Work, Workload
from scenecap.kernels import default_device, mixed_precision
from scenecap.training.inputs import Inputs, targets
from tests import made, reference

DEVICE = default_device()
SIZES = {
    "updown": {"input_encoding_size": 1000, "rnn_size": 1000, "num_layers": 2},
    "transformer": {"input_encoding_size": 512, "rnn_size": 2048, "num_layers": 6},
}


def steps(model: torch.nn.Module, load: Workload, loss: Callable[[slice], torch.Tensor]) -> Work:
    """`loss` takes a slice of the batch's images."""
    optimiser = torch.optim.Adam(model.to(DEVICE).parameters(), 1e-8)

    def step() -> None:
        optimiser.zero_grad()
        for start in range(0, load.batch, load.piece):
            with mixed_precision(DEVICE):
                value = loss(slice(start, start + load.piece))
            value.backward()
        torch.nn.utils.clip_grad_value_(model.parameters(), 0.1)
        optimiser.step()

    return step


def cut(tensors: Iterable[torch.Tensor | None], at: slice) -> list[torch.Tensor | None]:
    return [None if tensor is None else tensor[at] for tensor in tensors]


def peer(load: Workload, name: str) -> tuple[Any, SimpleNamespace, tuple[Any, ...]]:
    """Its model, its options, and (mean feature, features, mask) already in memory."""
    sys.path.insert(0, str(load.peer))
    from captioning import models

    options = SimpleNamespace(
        **SIZES[name],
        caption_model=name,
        vocab_size=load.words - 1,
        vocab={str(index): f"w{index}" for index in range(1, load.words)},
        max_length=ours.LENGTHS[name],
        fc_feat_size=2048,
        att_feat_size=2048,
        att_hid_size=512,
        drop_prob_lm=0.5,
    )
    images = Inputs(load.folder / "regions").images(range(load.batch), DEVICE)
    mask = None if images.mask.all() else images.mask.float()
    return models.setup(options).to(DEVICE), options, (images.whole, images.features, mask)


def padded(load: Workload) -> torch.Tensor:
    labels = torch.zeros(load.batch, COPIES, MAX_WORDS + 2, dtype=torch.long)
    for image, own in enumerate(load.tokens()):
        for copy, line in enumerate(own):
            labels[image, copy, 1 : len(line) + 1] = torch.tensor(line)
    return labels


def cross_entropy(load: Workload, name: str) -> Work:
    model, _, images = peer(load, name)
    from captioning.modules.losses import LanguageModelCriterion

    labels, criterion = padded(load).to(DEVICE), LanguageModelCriterion()
    counted = (labels[..., :-1] > 0).float().index_fill(2, labels.new_zeros(1), 1)

    def loss(at: slice) -> torch.Tensor:
        mean, features, mask = cut(images, at)
        chances = model(mean, features, labels[at, :, :-1], mask)
        return criterion(chances, labels[at, :, 1:], counted[at])

    return steps(model, load, loss)


def beam(load: Workload, name: str) -> Work:
    model, _, images = peer(load, name)
    model.eval()
    return torch.no_grad()(
        lambda: model(*images, opt={"beam_size": 3, "sample_n": 1}, mode="sample")
    )


def self_critical(load: Workload, name: str) -> Work:
    model, options, images = peer(load, name)
    from captioning.modules.losses import RewardCriterion
    from captioning.utils import rewards

    def score(truth: dict[int, list[str]], rows: list[dict[str, Any]]) -> tuple[float, np.ndarray]:
        return Cider().compute_score(truth, {row["image_id"]: row["caption"] for row in rows})

    rewards.CiderD_scorer = SimpleNamespace(compute_score=score)
    options.cider_reward_weight, options.bleu_reward_weight = 1, 0
    truth = padded(load)[..., 1:].numpy()

    def loss(at: slice) -> torch.Tensor:
        own = cut(images, at)
        with torch.no_grad():
            greedy, _ = model.eval()(*own, opt={"sample_method": "greedy"}, mode="sample")
        how = {"sample_method": "sample", "sample_n": COPIES}
        drawn, chances = model.train()(*own, opt=how, mode="sample")
        reward = rewards.get_self_critical_reward(greedy, truth[at], drawn, options)
        return RewardCriterion()(chances, drawn, torch.from_numpy(reward).to(chances))

    return steps(model, load, loss)


def literal_cross_entropy(load: Workload) -> Work:
    own, inputs = ours.speaker(load, "sgcl", MAX_WORDS + 1)
    images = cache(lambda rows: inputs.images(rows, DEVICE))
    lines = [
        [targets(own.vocabulary, c, own.max_length) for c in i.captions] for i in load.captioned()
    ]

    def loss(at: slice) -> torch.Tensor:
        return reference.sgcl_cross_entropy(own.model, images(range(load.batch)[at]), lines[at])

    return steps(own.model, load, loss)


def literal_contrast(load: Workload) -> Work:
    objective = ours.momentum_contrast(load).to(DEVICE)
    batch = cache(lambda rows: objective.load(np.array(rows), np.random.default_rng(0)))
    return steps(
        objective, load, lambda at: reference.info_nce(objective, *batch(range(load.batch)[at]))
    )


def cider(load: Workload) -> Work:
    candidates, references = ours.scored_words(load)
    truth = {index: list(map(" ".join, own)) for index, own in enumerate(references)}
    written = {index: [" ".join(line)] for index, line in enumerate(candidates)}
    return lambda: Cider().compute_score(truth, written)


def store_batches(load: Workload) -> Work:
    features = zarr.open_array(
        load.folder / "large" / "regions" / "data.zarr" / "features", mode="r"
    )
    rng = np.random.default_rng(0)
    return lambda: [features.oindex[rng.permutation(STORED_IMAGES)[:64]].shape for _ in range(8)]


def extraction(load: Workload) -> Work:
    regions = reference.detectron2_regions(made.ZOO, load.folder / "detector.pth", 800, 1333)
    return lambda: list(map(regions, load.photographs()))
