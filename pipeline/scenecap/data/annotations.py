"""Annotated boxes and relations (VRD, Visual Genome, COCO instances) as one Parquet table."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ijson
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scenecap.data.photos import find_photos
from scenecap.errors import InputError, reading
from scenecap.files import atomic, read_json, read_record, write_record
from scenecap.progress import progress

VG_OBJECTS, VG_PREDICATES = 150, 50
SAME_OBJECT_IOU = 0.9
Box = tuple[float, float, float, float]


@dataclass
class Annotated:
    """Boxes are x1, y1, x2, y2 in pixels. A triplet is (subject, object, predicate), with
    predicates counted from 1, since 0 is the background."""

    name: str
    split: str = "train"
    boxes: list[Box] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    triplets: list[tuple[int, int, int]] = field(default_factory=list)

    def place(self, label: int, box: Box) -> int:
        """An object's index. Annotators draw one object many times, so near copies are one."""
        for index, other in enumerate(self.boxes):
            if self.labels[index] == label and _iou(box, other) >= SAME_OBJECT_IOU:
                return index
        self.boxes.append(box)
        self.labels.append(label)
        return len(self.boxes) - 1

    def relate(self, subject: tuple[int, Box], target: tuple[int, Box], predicate: int) -> None:
        if all(box[2] > box[0] and box[3] > box[1] for _, box in (subject, target)):
            triplet = (self.place(*subject), self.place(*target), predicate + 1)
            if triplet[0] != triplet[1] and triplet not in self.triplets:
                self.triplets.append(triplet)


Parsed = tuple[list[Annotated], list[str], list[str]]
"""Images, object classes and predicates."""


def _iou(a: Box, b: Box) -> float:
    width, height = (max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width * height / (areas - width * height)


def _corners(x: float, y: float, width: float, height: float) -> Box:
    return float(x), float(y), float(x + width), float(y + height)


def read_vrd(annotations: Path, objects: Path, predicates: Path) -> Parsed:
    def end(entry: dict[str, Any]) -> tuple[int, Box]:
        top, bottom, left, right = map(float, entry["bbox"])
        return range(len(classes))[entry["category"]], (left, top, right, bottom)

    classes, verbs, images = read_json(objects), read_json(predicates), []
    with reading(annotations, "in VRD's format"):
        for name, relations in read_json(annotations).items():
            images.append(image := Annotated(name))
            for entry in relations:
                predicate = range(len(verbs))[entry["predicate"]]
                image.relate(end(entry["subject"]), end(entry["object"]), predicate)
    return images, classes, verbs


def read_coco_boxes(instances: Path) -> Parsed:
    data = read_json(instances)
    with reading(instances, "a COCO instances file"):
        labels = {category["id"]: index for index, category in enumerate(data["categories"])}
        images = {image["id"]: Annotated(image["file_name"]) for image in data["images"]}
        for entry in data["annotations"]:
            if not entry.get("iscrowd") and min(entry["bbox"][2:]) > 0:
                images[entry["image_id"]].place(
                    labels[entry["category_id"]], _corners(*entry["bbox"])
                )
        return list(images.values()), [category["name"] for category in data["categories"]], []


def read_visual_genome(relationships: Path, image_data: Path, excluded: set[str]) -> Parsed:
    """VG150 in two streaming passes: count names, then keep the most frequent."""

    def word(text: str) -> str:
        return " ".join(text.lower().split())

    def name(end: dict[str, Any]) -> str:
        return word(end.get("name") or next(iter(end.get("names", [])), ""))

    def end(entry: dict[str, Any]) -> tuple[int, Box]:
        return classes[name(entry)], _corners(*(entry[key] for key in "xywh"))

    def records() -> Iterator[dict[str, Any]]:
        with relationships.open("rb") as file:
            try:
                stream = progress(ijson.items(file, "item"), "Visual Genome", total=len(images))
                yield from (record for record in stream if record["image_id"] in images)
            except ijson.JSONError as error:
                raise ValueError(str(error).splitlines()[0]) from error

    def most_frequent(counts: Counter[str], size: int) -> dict[str, int]:
        del counts[""]
        return {key: index for index, key in enumerate(sorted(dict(counts.most_common(size))))}

    with reading(image_data, "Visual Genome's image_data.json"):
        images = {
            entry["image_id"]: Annotated(f"{entry['image_id']}.jpg")
            for entry in read_json(image_data)
            if str(entry["coco_id"]) not in excluded
        }
    nouns, verbs = Counter[str](), Counter[str]()
    with reading(relationships, "Visual Genome's relationships.json"):
        for record in records():
            entries = record["relationships"]
            ends = {
                e[role]["object_id"]: e[role] for e in entries for role in ("subject", "object")
            }
            nouns.update(map(name, ends.values()))
            verbs.update(word(entry["predicate"]) for entry in entries)
        classes, predicates = most_frequent(nouns, VG_OBJECTS), most_frequent(verbs, VG_PREDICATES)
        for record in records():
            for entry in record["relationships"]:
                subject, target, verb = entry["subject"], entry["object"], word(entry["predicate"])
                if name(subject) in classes and name(target) in classes and verb in predicates:
                    images[record["image_id"]].relate(end(subject), end(target), predicates[verb])
    return list(images.values()), list(classes), list(predicates)


def hashed_split(key: bytes, held_out: float) -> str:
    """Validation and test each get a share `held_out`; a key's split depends on it alone."""
    position = int.from_bytes(hashlib.sha256(key).digest()[:8]) / 2**64
    return "test" if position < held_out else "val" if position < 2 * held_out else "train"


def build_annotations(
    out: Path,
    layout: str,
    files: Sequence[Path],
    images: Sequence[Path],
    held_out: float,
    corpus: Path | None = None,
) -> None:
    """`corpus`, for Visual Genome, names the COCO images that captioning holds out."""
    if layout == "visual-genome":
        assert corpus is not None
        table = pq.read_table(corpus / "corpus.parquet", columns=["id", "split"]).to_pylist()
        excluded = {row["id"] for row in table if row["split"] in ("val", "test")}
        parsed = read_visual_genome(files[0], files[1], excluded)
    else:
        parsed = read_vrd(*files) if layout == "vrd" else read_coco_boxes(*files)
    annotated, classes, predicates = parsed

    photos = {name: name for name in find_photos(images)}
    photos = {os.path.basename(name): name for name in photos} | photos
    useful = [image for image in annotated if (image.triplets if predicates else image.boxes)]
    kept = [image for image in useful if image.name in photos]
    print(f"{len(kept):,} annotated photographs; {len(useful) - len(kept):,} more are missing.")
    for image in kept:
        image.split, image.name = hashed_split(image.name.encode(), held_out), photos[image.name]
    if len({image.split for image in kept}) < 3:
        raise InputError(
            f"Only {len(kept)} of the {len(useful):,} photographs that {files[0]} annotates are "
            f"in {images[0]}: too few to train, validate and test on."
        )
    with atomic(out / "annotations.parquet") as scratch:
        pq.write_table(pa.Table.from_pylist(list(map(vars, kept))), scratch)
    write_record(out / "annotations.json", classes=classes, predicates=["", *predicates])


class AnnotationSet:
    """The output of `build_annotations`, with images kept in Arrow until asked for."""

    def __init__(self, folder: Path) -> None:
        record = read_record(folder / "annotations.json")
        self.classes: list[str] = record["classes"]
        self.predicates: list[str] = record["predicates"]
        self._table = pq.read_table(folder / "annotations.parquet")
        self.names: list[str] = self._table["name"].to_pylist()

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(np.array(self._table["split"].to_pylist()) == split)

    def images(self, rows: Iterable[int]) -> Iterator[Annotated]:
        return (Annotated(**self._table.slice(row, 1).to_pylist()[0]) for row in rows)
