"""Our side of each row, through the classes that the workflow runs."""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.workload import MAX_WORDS, STORED_IMAGES, Work, Workload
from scenecap import settings
from scenecap.data.captions import read_captions
from scenecap.data.cider import CiderD
from scenecap.data.text import tokenize
from scenecap.evaluation.metrics import read_results
from scenecap.kernels import default_device
from scenecap.models.captioner import Captioner
from scenecap.models.saved import Speaker
from scenecap.regions.extract import open_detector
from scenecap.store import Store
from scenecap.training.captioning import CrossEntropy, Reward, SelfCriticalLoss
from scenecap.training.contrastive import MomentumContrast
from scenecap.training.inputs import Inputs
from scenecap.training.trainer import Objective, Trainer
from tests.made import ZOO

MODELS = {
    "updown": settings.Model(hidden=1000, attention_size=512, word_size=1000),
    "transformer": settings.Model(("transformer",), attention="multihead", decoder="transformer"),
    "sgcl": settings.Model(("regions", "graph"), "graph"),
}
LENGTHS = {"updown": 20, "transformer": 16}


def speaker(load: Workload, name: str, length: int) -> tuple[Speaker, Inputs]:
    graphs = load.folder / "graphs" if name == "sgcl" else None
    sizes = load.sizes if graphs else replace(load.sizes, word_vector=0, nodes=0, edges=0)
    model = Captioner(MODELS[name], sizes).to(default_device())
    return Speaker(model, load.vocabulary, length, ""), Inputs(load.folder / "regions", graphs)


def steps(objective: Objective, load: Workload) -> Work:
    """The rate is tiny, so that captions keep one length while they are timed."""
    trainer = Trainer(objective, settings.Schedule(batch_size=load.batch, learning_rate=1e-8), 0)
    return lambda: trainer.update(trainer.load(trainer.position.step))


def cross_entropy(load: Workload, name: str) -> Work:
    return steps(CrossEntropy(*speaker(load, name, MAX_WORDS + 1), load.captioned()), load)


def beam(load: Workload, name: str) -> Work:
    own, inputs = speaker(load, name, LENGTHS[name])
    own.model.eval()
    return lambda: list(inputs.write(own, range(load.batch)))


def self_critical(load: Workload, name: str) -> Work:
    own, inputs = speaker(load, name, LENGTHS[name])
    reward = Reward(own.vocabulary.words, images := load.captioned())
    options = settings.SelfCritical(baseline="greedy")
    return steps(SelfCriticalLoss(own, inputs, images, options, reward), load)


def momentum_contrast(load: Workload) -> MomentumContrast:
    own, inputs = speaker(load, "sgcl", MAX_WORDS)
    return MomentumContrast(own.model, settings.Contrast(), inputs, np.arange(load.batch))


def contrast(load: Workload) -> Work:
    return steps(momentum_contrast(load), load)


def scored_words(load: Workload) -> tuple[list[list[str]], list[list[list[str]]]]:
    results = read_results(load.data / "metrics" / "karpathy-test.results.json")
    entries = read_captions(load.data / "metrics" / "karpathy-test.references.json")
    references = [list(map(tokenize, entry.captions)) for entry in entries]
    return [tokenize(results[entry.image]) for entry in entries], references


def cider(load: Workload, prepared: bool) -> Work:
    candidates, references = scored_words(load)
    scorer = CiderD(references)
    return lambda: (scorer if prepared else CiderD(references)).score(candidates)


def store_batches(load: Workload) -> Work:
    features, rng = (
        Store(load.folder / "large" / "regions").columns["features"],
        np.random.default_rng(0),
    )
    return lambda: [features[rng.permutation(STORED_IMAGES)[:64]].shape for _ in range(8)]


def extraction(load: Workload) -> Work:
    weights = str(load.folder / "detector.pth")
    options = settings.Detector("faster-rcnn", ZOO, weights, None, 800, 1333, min_regions=36)
    with torch.no_grad():
        eye = open_detector(options)
    return lambda: eye.look(load.photographs(), lambda _, sight: eye.regions(sight), detect=True)
