"""The built-in data set: drawn scenes, written in the file formats of the real ones.

A scene holds three or four coloured shapes. Its captions say how the largest stands to the one
nearest to it, so a good caption needs the right pair and their relation, not just the objects.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from scenecap.files import write_json, write_text
from scenecap.progress import progress
from scenecap.settings import Scenes

SIDE, SUPERSAMPLING = 64, 3
COLOURS = {
    "red": (220, 45, 40),
    "green": (40, 165, 65),
    "blue": (45, 85, 225),
    "yellow": (240, 205, 35),
    "purple": (160, 60, 190),
    "black": (25, 25, 25),
}
SHAPES = {
    "circle": ("circle", "disc", "ball"),
    "square": ("square", "block", "box"),
    "triangle": ("triangle", "wedge"),
    "cross": ("cross", "plus"),
}
RELATIONS = {
    "right of": ("to the right of", "right of", "on the right side of"),
    "below": ("below", "under", "beneath"),
    "left of": ("to the left of", "left of", "on the left side of"),
    "above": ("above", "over", "higher than"),
}
LARGE, SMALL = ("large", "big"), ("small", "little")
TEMPLATES = (
    "a {large} {subject} {relation} a {small} {object}",
    "a {subject} is {relation} a {object}",
    "there is a {large} {subject} {relation} a {object}",
    "a {small} {object} {inverse} a {large} {subject}",
    "the {subject} sits {relation} the {object}",
    "{count} shapes with a {subject} {relation} a {object}",
    "a {subject} {relation} a {object} and a {other}",
)
CLASSES = [f"{colour} {shape}" for colour in COLOURS for shape in SHAPES]


@dataclass
class Shape:
    colour: str
    kind: str
    x: float
    y: float
    radius: float

    def distance(self, other: "Shape") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def relation(self, other: "Shape") -> int:
        """The index in RELATIONS, which go round the compass."""
        return round(math.atan2(self.y - other.y, self.x - other.x) / (math.pi / 2)) % 4

    def nearest(self, shapes: Sequence["Shape"]) -> "Shape":
        return min((other for other in shapes if other is not self), key=self.distance)

    def annotation(self) -> dict[str, Any]:
        box = [round(at + side * self.radius, 1) for at in (self.y, self.x) for side in (-1, 1)]
        return {"category": CLASSES.index(f"{self.colour} {self.kind}"), "bbox": box}


def arrange(rng: random.Random) -> list[Shape]:
    """The largest first. No shapes overlap, and the largest has one clearly nearest."""
    count = rng.choice((3, 4))
    while True:
        shapes = []
        for index in range(count):
            radius = rng.uniform(6, 7.5) if index else rng.uniform(10.5, 12.5)
            x, y = (rng.uniform(radius + 1, SIDE - radius - 1) for _ in "xy")
            shapes.append(Shape(rng.choice([*COLOURS]), rng.choice([*SHAPES]), x, y, radius))
        first, second, *_ = sorted(map(shapes[0].distance, shapes[1:]))
        if second > 1.25 * first and all(
            max(abs(a.x - b.x), abs(a.y - b.y)) > a.radius + b.radius
            for index, a in enumerate(shapes)
            for b in shapes[:index]
        ):
            return shapes


def draw(shapes: Sequence[Shape], rng: random.Random) -> Image.Image:
    paper = tuple(rng.randint(205, 250) for _ in "rgb")
    image = Image.new("RGB", (SIDE * SUPERSAMPLING,) * 2, paper)
    pen = ImageDraw.Draw(image)
    for shape in shapes:
        x, y, r = (SUPERSAMPLING * value for value in (shape.x, shape.y, shape.radius))
        ink = tuple(channel + rng.randint(-15, 15) for channel in COLOURS[shape.colour])
        if shape.kind == "circle":
            pen.circle((x, y), r, ink)
        elif shape.kind == "triangle":
            pen.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], ink)
        else:
            for w, h in [(r, r)] if shape.kind == "square" else [(r, r / 3), (r / 3, r)]:
                pen.rectangle((x - w, y - h, x + w, y + h), ink)
    return image.reduce(SUPERSAMPLING)


def describe(shapes: Sequence[Shape], rng: random.Random) -> list[str]:
    def say(options: Sequence[str]) -> str:
        return rng.choices(options, (4, 1, 1)[: len(options)])[0]

    subject, target = shapes[0], shapes[0].nearest(shapes)
    others = [shape for shape in shapes[1:] if shape is not target]
    phrases, relation = list(RELATIONS.values()), subject.relation(target)
    return [
        template.format(
            **{
                role: f"{shape.colour} {say(SHAPES[shape.kind])}"
                for role, shape in {
                    "subject": subject,
                    "object": target,
                    "other": rng.choice(others),
                }.items()
            },
            relation=say(phrases[relation]),
            inverse=say(phrases[relation - 2]),
            large=say(LARGE),
            small=say(SMALL),
            count="three" if len(shapes) == 3 else "four",
        )
        for template in rng.sample(TEMPLATES, 5)
    ]


def word_vectors(words: set[str], seed: int) -> str:
    """In GloVe's format. Words of one family lie close together, as real ones do."""
    rng = np.random.default_rng(seed)
    vectors = {word: rng.normal(0, 0.4, 16) for word in sorted(words)}
    for family in (COLOURS, LARGE, SMALL, *SHAPES.values(), *RELATIONS.values()):
        shared = rng.normal(0, 0.6, 16)
        for word in words.intersection(family):
            vectors[word] += shared
    return "".join(f"{w} {' '.join(f'{x:.4f}' for x in v)}\n" for w, v in vectors.items())


def generate(out: Path, options: Scenes) -> None:
    """Captioned scenes in `images/`; others, with true boxes and relations, in `annotated/`."""
    rng = random.Random(options.seed)
    captioned: list[dict[str, Any]] = []
    relations = {}
    splits = ("train", "val", "test", "annotated")
    wanted = [split for split in splits for _ in range(getattr(options, split))]
    for index, split in enumerate(progress(wanted, "scenes")):
        shapes, name = arrange(rng), f"{index:05}.png"
        with_captions = split != "annotated"
        folder = out / ("images" if with_captions else "annotated")
        folder.mkdir(parents=True, exist_ok=True)
        draw(shapes, rng).save(folder / name, compress_level=1)
        if with_captions:
            sentences = [{"raw": caption} for caption in describe(shapes, rng)]
            captioned.append({"filename": name, "split": split, "sentences": sentences})
        else:
            relations[name] = [
                {
                    "subject": shape.annotation(),
                    "predicate": shape.relation(shape.nearest(shapes)),
                    "object": shape.nearest(shapes).annotation(),
                }
                for shape in shapes
            ]
    words = {w for image in captioned for line in image["sentences"] for w in line["raw"].split()}
    write_text(out / "glove.txt", word_vectors(words, options.seed))
    write_json(out / "captions.json", {"images": captioned})
    write_json(out / "annotations.json", relations)
    write_json(out / "objects.json", CLASSES)
    write_json(out / "predicates.json", list(RELATIONS))
