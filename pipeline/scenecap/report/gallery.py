"""The report's gallery: test photographs with their graphs, captions and attention."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scenecap.data.cider import CiderD
from scenecap.data.corpus import Photo, read_corpus
from scenecap.data.photos import find_photos, try_photo
from scenecap.data.text import tokenize
from scenecap.errors import InputError
from scenecap.evaluation.metrics import read_results
from scenecap.graphs.extract import relations_in
from scenecap.kernels import default_device
from scenecap.models.decoding import attention_along
from scenecap.models.saved import Speaker
from scenecap.regions.extract import regions_in, unpad
from scenecap.store import Store
from scenecap.training.inputs import Inputs

THUMBNAIL = 420
RELATIONS_SHOWN = 8


@dataclass
class Model:
    variant: str
    label_percent: float
    folder: Path
    regions: Path
    graphs: Path | None


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _thumbnail(path: Path | None) -> str | None:
    """Encoded afresh, so that the page carries none of the file's metadata, such as a location."""
    if not path or isinstance(photo := try_photo(path, THUMBNAIL), InputError):
        return None
    photo.thumbnail((THUMBNAIL, THUMBNAIL))
    photo.save(
        content := io.BytesIO(), "JPEG", quality=95 if photo.width < 200 else 82, subsampling=0
    )
    return data_url(content.getvalue(), "image/jpeg")


@torch.no_grad()
def _attended(model: Model, photos: Sequence[Photo], captions: Sequence[str]) -> list[list[Any]]:
    """For each caption, its words, each with the model's weights on the regions."""
    inputs = Inputs(model.regions, model.graphs)
    speaker = Speaker.load(model.folder, inputs.source)
    images = inputs.images([inputs.rows[photo.name] for photo in photos], default_device())
    sentences = [speaker.vocabulary.encode(caption) for caption in captions]
    weights = attention_along(speaker.model, speaker.model.remember(images), sentences)
    rounded = weights.double().round(decimals=2).tolist()
    return [
        list(zip(tokenize(caption), own, strict=False))
        for caption, own in zip(captions, rounded, strict=True)
    ]


def gallery(
    corpus: Path, images: Sequence[Path], graphs: Path, models: Sequence[Model], count: int
) -> dict[str, list[dict[str, Any]]]:
    """The best, typical and worst photographs by the models' mean CIDEr, `count` in all."""
    written = [read_results(model.folder / "captions.json") for model in models]
    test = [photo for photo in read_corpus(corpus, "test") if photo.id in written[0]]
    cider = CiderD([list(map(tokenize, photo.captions)) for photo in test])
    scores = 100 * np.array([cider.score([tokenize(own[p.id]) for p in test]) for own in written])
    ranked, each = scores.mean(0).argsort(kind="stable"), max(1, min(count, len(test)) // 3)
    groups = {
        "Typical": ranked[(len(test) - each) // 2 :][:each],
        "Best": ranked[::-1][:each],
        "Worst": ranked[:each],
    }
    chosen = np.concatenate(list(groups.values()))
    photos = [test[index] for index in chosen]
    words = [
        _attended(model, photos, [own[photo.id] for photo in photos])
        for model, own in zip(models, written, strict=True)
    ]
    regions, edges, paths = Store(models[0].regions), Store(graphs), find_photos(images)

    def card(place: int) -> dict[str, Any]:
        photo = photos[place]
        row = [regions.names.index(photo.name)]
        found = unpad(regions.read(row, "count", "size", "boxes", "labels", "scores"), 0)
        relations = relations_in(
            unpad(edges.read(row) | {"count": found["count"][None]}, 0), edges.record["predicates"]
        )
        return {
            "name": photo.name,
            "picture": _thumbnail(paths.get(photo.name)),
            "boxes": (100 * found["boxes"].astype(float)).round(1).tolist(),
            "regions": regions_in(found, regions.record["classes"]),
            "relations": relations[:RELATIONS_SHOWN],
            "references": photo.captions,
            "captions": [
                {"model": model, "words": own[place], "cider": score[chosen[place]]}
                for model, own, score in zip(models, words, scores, strict=True)
            ],
        }

    return {
        name: [card(each * group + i) for i in range(each)] for group, name in enumerate(groups)
    }
