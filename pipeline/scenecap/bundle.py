"""A self-contained model: photographs in, captions out, by the workflow's own code."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scenecap.errors import InputError
from scenecap.files import read_record, write_record
from scenecap.graphs.extract import GraphMaker, Relation, relations_in
from scenecap.kernels import default_device
from scenecap.models.batch import Images
from scenecap.models.saved import Speaker
from scenecap.regions.detector import Sight
from scenecap.regions.extract import Region, load_backbone, load_detector, regions_in, repool
from scenecap.store import BLOCK, Row, pad

PARTS = {
    "captioner": ("captioner.json", "weights.safetensors"),
    "detector": ("detector.json", "network/*"),
    "backbone": ("backbone.json", "network/*"),
    "relation_model": ("relations.json", "weights.safetensors"),
}


def export(
    out: Path,
    captioner: Path,
    detector: Path,
    backbone: Path | None,
    relation_model: Path | None,
    max_edges: int,
) -> None:
    folders = dict(zip(PARTS, (captioner, detector, backbone, relation_model), strict=True))
    for part, folder in folders.items():
        if folder:
            for file in (file for pattern in PARTS[part] for file in folder.glob(pattern)):
                copy = out / part / file.relative_to(folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
    # Last, so that half a bundle is no bundle.
    write_record(out / "bundle.json", parts=[p for p in folders if folders[p]], max_edges=max_edges)


@dataclass
class Caption:
    """Either `caption` is set, or `error` says why the photograph could not be read."""

    path: Path
    caption: str | None = None
    error: str | None = None
    regions: list[Region] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)


class Bundle:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        folder = Path(folder)
        if not (folder / "bundle.json").is_file():
            raise InputError(
                f"{folder} is not a model bundle: it has no bundle.json. "
                "`snakemake --cores 8 results/model` makes one."
            )
        record = read_record(folder / "bundle.json")
        parts = {part: folder / part for part in PARTS if part in record["parts"]}
        source = [
            read_record(parts[part] / PARTS[part][0])["identity"]
            for part in ("detector", "backbone", "relation_model")
            if part in parts
        ]
        self._speaker = Speaker.load(parts["captioner"], "+".join(source))
        self._detector = load_detector(parts["detector"])
        self._backbone = load_backbone(parts["backbone"]) if "backbone" in parts else None
        regions = self._detector.options.max_regions
        self._graphs = GraphMaker(parts.get("relation_model"), regions, record["max_edges"])
        self._layout = self._detector.layout | self._graphs.layout
        if self._backbone:
            self._layout |= self._backbone.feature_layout(regions)

    def caption(self, paths: Iterable[str | os.PathLike[str]]) -> Iterator[Caption]:
        """One result for each path, in order."""
        files = [Path(path) for path in paths]
        for start in range(0, len(files), BLOCK):
            yield from self._caption_block(files[start : start + BLOCK])

    def _scene(self, _: int, sight: Sight) -> Row:
        regions = self._detector.regions(sight)
        return regions | self._graphs(sight, regions)

    def _caption_block(self, paths: Sequence[Path]) -> Iterator[Caption]:
        found = self._detector.look(paths, self._scene, detect=True)
        scenes = {index: row for index, row in enumerate(found) if isinstance(row, dict)}
        if self._backbone:
            readable = list(scenes)
            again = self._backbone.look(
                [paths[index] for index in readable],
                lambda index, sight: repool(sight, scenes[readable[index]]),
            )
            for index, row in zip(readable, again, strict=True):
                found[index] = row
        rows = [row for row in found if isinstance(row, dict)]
        # Padding rounds the features as the workflow's stores do, so the captions agree.
        images = Images.of(pad(rows, self._layout), default_device()) if rows else None
        lines = iter(self._speaker.write(images) if images else [])
        for path, row in zip(paths, found, strict=True):
            if isinstance(row, InputError):
                yield Caption(path, error=str(row))
            else:
                yield Caption(
                    path,
                    self._speaker.vocabulary.decode(next(lines)),
                    regions=regions_in(row, self._detector.classes),
                    relations=relations_in(row, self._graphs.predicates),
                )
