"""Features that were extracted elsewhere: bottom-up TSV files, or a NumPy file for each image."""

import base64
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from scenecap.data.corpus import read_corpus
from scenecap.data.photos import files_below
from scenecap.errors import InputError, reading, some
from scenecap.progress import progress
from scenecap.regions.detector import as_row, region_layout
from scenecap.store import Row, fill, seal


def _row(
    features: np.ndarray, boxes: np.ndarray, size: Sequence[int], scores: np.ndarray | None = None
) -> Row:
    """Imported regions have no labels of ours, and no global feature but their mean."""
    if not len(features) or not np.isfinite(features).all():
        raise ValueError("an image's features are empty, or hold NaN or infinity.")
    if len(boxes) != len(features):
        raise ValueError(f"an image has {len(features)} features but {len(boxes)} boxes.")
    values = torch.tensor(features, dtype=torch.float)
    return as_row(features=values, whole=values.mean(0)) | {
        "count": np.array(len(features)),
        "size": np.array(size),
        "boxes": boxes.clip(0, 1),
        "labels": np.full(len(features), -1),
        "scores": np.ones(len(features)) if scores is None else scores,
    }


def read_tsv_row(path: Path, offset: int) -> tuple[Row, np.ndarray | None]:
    """One image's regions, and their Visual Genome classes if the file has them.

    Six columns: id, width, height, count, boxes, features. Ten: id, height, width, classes,
    their scores, attributes, their scores, count, boxes, features.
    """

    def array(cell: bytes, dtype: str = "<f4") -> np.ndarray:
        return np.frombuffer(base64.b64decode(cell), dtype)

    with reading(path, "a bottom-up TSV"), path.open("rb") as file:
        file.seek(offset)
        cells = file.readline().rstrip().split(b"\t")
        if len(cells) not in (6, 10):
            raise ValueError(f"a row has {len(cells)} columns, not 6 or 10.")
        labelled, count = len(cells) == 10, int(cells[-3])
        size = [int(cell) for cell in (cells[2:0:-1] if labelled else cells[1:3])]
        boxes = array(cells[-2]).reshape(count, 4) / np.array(size * 2)
        scores = array(cells[4]) if labelled else None
        row = _row(array(cells[-1]).reshape(count, -1), boxes, size, scores)
        return row, array(cells[3], "<i8") if labelled else None


def tsv_offsets(path: Path) -> Iterator[tuple[str, int]]:
    offset = 0
    with reading(path, "a bottom-up TSV"), path.open("rb", buffering=2**20) as file:
        for line in progress(file, path.name):
            if line[:200].strip():
                yield line[:200].split(b"\t")[0].decode("utf-8-sig"), offset
            offset += len(line)


def _read_array(path: Path) -> np.ndarray:
    with reading(path, "a NumPy file of one row for each region"):
        try:
            loaded = np.load(path, allow_pickle=False)
        except (EOFError, zipfile.BadZipFile) as error:
            raise ValueError("it is cut short.") from error
        if not isinstance(loaded, np.ndarray):
            loaded = loaded[loaded.files[0] if len(loaded.files) == 1 else "feat"]
        return loaded.reshape(-1, loaded.shape[-1])


def _read_numpy(path: Path, box_files: dict[str, Path]) -> Row:
    features = _read_array(path)
    with reading(path, "usable as features"):
        if not box_files:
            return _row(features, np.tile([0.0, 0, 1, 1], (len(features), 1)), (1, 1))
        if path.stem not in box_files:
            raise ValueError("dataset.boxes has no file of its name.")
        boxes = _read_array(box_files[path.stem])
        if boxes.shape[1] != 4 or boxes.max() > 1.5:
            raise ValueError("its boxes must be x1, y1, x2, y2 as shares of the image's size.")
        return _row(features, boxes, (1, 1))


def _numpy_files(folders: Sequence[Path]) -> dict[str, Path]:
    files = (folder / name for folder in folders for name in files_below(folder))
    return {file.stem: file for file in files if file.suffix in (".npy", ".npz")}


def image_keys(name: str, identifier: str = "") -> list[str]:
    """What a features file may call an image: its id, its file's name or stem, or COCO's number."""
    stem = Path(name).stem
    return [identifier, Path(name).name, stem, *re.findall(r"^COCO_\w+_0*(\d+)$", stem)]


def import_regions(
    out: Path,
    corpus: Path,
    features: Sequence[Path],
    boxes: Sequence[Path],
    max_regions: int,
    max_lost: float,
) -> None:
    """An image with more than `max_regions` keeps its first, which these files rank highest."""
    box_files, readers = _numpy_files(boxes), dict[str, Callable[[], Row]]()
    for path in features:
        if path.is_dir():
            readers |= {
                k: partial(_read_numpy, f, box_files) for k, f in _numpy_files([path]).items()
            }
        else:
            readers |= {k: partial(_read_tsv, path, offset) for k, offset in tsv_offsets(path)}
    if not readers:
        raise InputError(f"{some(features)} holds no features.")
    photos, size = read_corpus(corpus), len(next(iter(readers.values()))()["whole"])

    def compute(block: range) -> Iterator[Row | InputError]:
        for photo in photos[block.start : block.stop]:
            key = next(filter(readers.__contains__, image_keys(photo.name, photo.id)), None)
            if key is None:
                yield InputError(f"{photo.name}: it has no imported features")
                continue
            row = readers[key]()
            if len(row["whole"]) != size:
                raise InputError(f"{key} has {len(row['whole'])}-d features; the others {size}-d.")
            for column in ("features", "boxes", "labels", "scores"):
                row[column] = row[column][:max_regions]
            yield row | {"count": np.array(len(row["boxes"]))}

    names = [photo.name for photo in photos]
    fill(out, names, region_layout(max_regions, size, size), compute, source=out.name, classes=[])
    seal(out, max_lost)


def _read_tsv(path: Path, offset: int) -> Row:
    return read_tsv_row(path, offset)[0]
