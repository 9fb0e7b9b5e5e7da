"""The stages that train a captioner: each reads its inputs' folders and fills its own."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from scenecap import settings
from scenecap.data.corpus import Photo, labelled, read_corpus, read_split
from scenecap.data.text import Vocabulary
from scenecap.errors import InputError
from scenecap.files import read_record, write_json
from scenecap.models.captioner import Captioner
from scenecap.models.encoders import RegionBert
from scenecap.models.saved import Speaker
from scenecap.training import devices
from scenecap.training.captioning import (
    Captioned,
    CrossEntropy,
    Reward,
    SelfCriticalLoss,
    Supervised,
    Validation,
)
from scenecap.training.contrastive import MomentumContrast
from scenecap.training.inputs import Inputs
from scenecap.training.masked import MaskedRegions
from scenecap.training.neighbours import BorrowedReward, looks
from scenecap.training.trainer import Trainer
from scenecap.weights import read_weights

ENOUGH_TO_SELECT = 100
"""On fewer validation images CIDEr's noise outweighs what rounds differ by, so the last is kept."""


def _training_rows(corpus: Path, inputs: Inputs) -> np.ndarray:
    """Every training photograph, captioned or not. The captions' column is not read."""
    return np.array(
        [inputs.rows[name] for name in read_split(corpus, "train") if name in inputs.rows]
    )


def _captioned(photos: Iterable[Photo], inputs: Inputs) -> list[Captioned]:
    usable = [photo for photo in photos if photo.captions and photo.name in inputs.rows]
    if not usable:
        raise InputError("None of a split's captioned photographs could be read.")
    return [Captioned(inputs.rows[photo.name], photo.captions) for photo in usable]


def _new_captioner(
    inputs: Inputs, vocabulary: Path, options: settings.Model, bert: Path | None
) -> tuple[Captioner, Vocabulary]:
    words = Vocabulary(read_record(vocabulary / "vocabulary.json")["words"])
    file = vocabulary / "vectors.safetensors"
    vectors = read_weights(file)["vectors"] if file.exists() else torch.empty(0, 0)
    model = Captioner(options, inputs.sizes(len(words), vectors.shape[1]))
    if len(vectors):
        own = model.word_vectors.weight.data
        own.copy_(vectors if options.pretrained_words else own * vectors.std())
    if bert:
        encoder = model.encoders[options.encoders.index("bert")]
        encoder.load_state_dict(read_weights(bert / "weights.safetensors"))
    return model, words


def pretrain_bert(
    out: Path,
    corpus: Path,
    regions: Path,
    model: settings.Model,
    options: settings.Masked,
    seed: int,
) -> None:
    torch.manual_seed(seed)
    inputs = Inputs(regions)
    encoder, rows = RegionBert(model, inputs.sizes()), _training_rows(corpus, inputs)
    Trainer(MaskedRegions(encoder, options, inputs, rows), options.training, seed).fit(out)


def pretrain(
    out: Path,
    corpus: Path,
    regions: Path,
    graphs: Path | None,
    vocabulary: Path,
    bert: Path | None,
    model: settings.Model,
    options: settings.Contrast,
    seed: int,
) -> None:
    torch.manual_seed(seed)
    inputs = Inputs(regions, graphs)
    rows = _training_rows(corpus, inputs)
    captioner, _ = _new_captioner(inputs, vocabulary, model, bert)
    captioner.standardise.fit(inputs.specimen(rows))
    objective = MomentumContrast(captioner, options, inputs, rows)
    Trainer(objective, options.training, seed).fit(out)


def _fit_and_decode(
    out: Path,
    objective: Supervised,
    schedule: settings.Schedule,
    photos: list[Photo],
    decoding: settings.Decoding,
    seed: int,
) -> None:
    """Select on validation; then the selected model, and no other, captions the test split."""
    speaker, inputs = objective.speaker, objective.inputs
    held_out = _captioned((photo for photo in photos if photo.split == "val"), inputs)
    held_out = held_out[: decoding.validation_images]
    objective.validation = Validation(speaker, inputs, held_out)
    objective.selects = len(held_out) >= ENOUGH_TO_SELECT
    Trainer(objective, schedule, seed).fit(out)
    if devices.rank() == 0:
        test = [p for p in photos if p.split == "test" and p.captions and p.name in inputs.rows]
        lines = inputs.write(speaker, [inputs.rows[photo.name] for photo in test])
        results = [
            {
                "image_id": int(photo.id) if photo.id.isdecimal() else photo.id,
                "caption": speaker.vocabulary.decode(line),
            }
            for photo, line in zip(test, lines, strict=True)
        ]
        write_json(out / "captions.json", results)
        speaker.describe(out)


def _labelled(photos: list[Photo], inputs: Inputs, percent: float, seed: int) -> list[Captioned]:
    return _captioned(labelled((p for p in photos if p.split == "train"), percent, seed), inputs)


def finetune(
    out: Path,
    corpus: Path,
    regions: Path,
    graphs: Path | None,
    vocabulary: Path,
    bert: Path | None,
    pretrained: Path | None,
    model: settings.Model,
    options: settings.Finetune,
    max_length: int,
    decoding: settings.Decoding,
    percent: float,
    seed: int,
) -> None:
    torch.manual_seed(seed)
    inputs, photos = Inputs(regions, graphs), read_corpus(corpus)
    captioner, words = _new_captioner(inputs, vocabulary, model, bert)
    if pretrained:
        captioner.load_state_dict(read_weights(pretrained / "weights.safetensors"))
    else:
        captioner.standardise.fit(inputs.specimen(_training_rows(corpus, inputs)))
    speaker = Speaker(captioner, words, max_length, inputs.source, decoding.beam_size)
    images = _labelled(photos, inputs, percent, seed)
    objective = CrossEntropy(speaker, inputs, images, options.label_smoothing)
    _fit_and_decode(out, objective, options.training, photos, decoding, seed)


def self_critical(
    out: Path,
    corpus: Path,
    regions: Path,
    graphs: Path | None,
    start: Path,
    options: settings.SelfCritical,
    decoding: settings.Decoding,
    percent: float,
    seed: int,
) -> None:
    inputs, photos = Inputs(regions, graphs), read_corpus(corpus)
    speaker = replace(Speaker.load(start, inputs.source), beam_size=decoding.beam_size)
    images = _labelled(photos, inputs, percent, seed)
    words = speaker.vocabulary.words
    reward: Reward | BorrowedReward
    if options.neighbours:
        known = [image.row for image in images]
        others = np.setdiff1d(_training_rows(corpus, inputs), known).tolist()
        reward = BorrowedReward(words, images, looks(inputs, known + others), options.neighbours)
        images += [Captioned(row, ()) for row in others]
    else:
        reward = Reward(words, images)
    objective = SelfCriticalLoss(speaker, inputs, images, options, reward)
    _fit_and_decode(out, objective, options.training, photos, decoding, seed)
