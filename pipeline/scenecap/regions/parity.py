"""How closely our detector reproduces a bottom-up TSV."""

from itertools import islice
from pathlib import Path

import torch
import torch.nn.functional as F

from scenecap.data.photos import find_photos
from scenecap.errors import InputError
from scenecap.regions.boxes import iou
from scenecap.regions.detector import Detector, Sight
from scenecap.regions.imported import image_keys, read_tsv_row, tsv_offsets


def compare(detector: Detector, tsv: Path, images: Path, most: int) -> dict[str, dict[str, float]]:
    """For each image: the mean cosine of their features with ours on their boxes, the share of
    their boxes that we find at IoU ≥ 0.5, and the share that we also give the same class."""
    photos = {key: path for name, path in find_photos([images]).items() for key in image_keys(name)}
    rows = list(islice((row for row in tsv_offsets(tsv) if row[0] in photos), most))
    if not rows:
        raise InputError(f"{images} holds none of the photographs of {tsv}.")

    def measure(index: int, sight: Sight) -> dict[str, float]:
        assert sight.found is not None
        theirs, labels = read_tsv_row(tsv, rows[index][1])
        boxes, features = (sight.whole.new_tensor(theirs[key]) for key in ("boxes", "features"))
        if features.shape[1] != detector.feature_size:
            raise InputError(f"{tsv} has {features.shape[1]}-d features, unlike this detector.")
        found = iou(boxes[:, None], sight.found.boxes) >= 0.5
        shares = {"cosine": F.cosine_similarity(sight.pool(boxes), features), "boxes": found.any(1)}
        if labels is not None:
            same = torch.tensor(labels, device=boxes.device)[:, None] == sight.found.labels
            shares["labels"] = (found & same).any(1)
        return {name: float(values.float().mean()) for name, values in shares.items()}

    results = {}
    measured = detector.look([photos[key] for key, _ in rows], measure, detect=True)
    for (key, _), result in zip(rows, measured, strict=True):
        if isinstance(result, InputError):
            raise result
        results[key] = result
    return results
