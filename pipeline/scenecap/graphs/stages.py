"""The stages that fill region stores and graph stores.

A relation model pools union boxes from the detector's feature maps, which are too large to keep.
So graphs that are already planned are made in the pass that finds the regions. Only those asked
for later run the detector's backbone again.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scenecap.data.photos import find_photos
from scenecap.errors import InputError
from scenecap.graphs.extract import GraphMaker
from scenecap.regions.detector import Sight
from scenecap.regions.extract import load_detector, revisit, unpad
from scenecap.store import Filling, Part, Row, Store, fill

Computed = list[Row | InputError]


@dataclass
class PlannedGraphs:
    out: Path
    relation_model: Path
    max_edges: int


def extract_regions(
    out: Path,
    part: Part,
    detector: Path,
    images: Sequence[Path],
    graphs: Sequence[PlannedGraphs] = (),
) -> None:
    eye, photos = load_detector(detector), find_photos(images)
    names, paths = list(photos), list(photos.values())
    makers = {}
    for plan in graphs:
        # Another command may have planned them since this job was scheduled.
        if (plan.relation_model / "relations.json").exists():
            maker = GraphMaker(plan.relation_model, eye.options.max_regions, plan.max_edges)
            makers[Filling(plan.out, names, maker.layout, **maker.description)] = maker

    def compute(block: range) -> Computed:
        stores = [store for store in makers if store.lacks(block)]

        def scene(_: int, sight: Sight) -> list[Row]:
            regions = eye.regions(sight)
            return [regions, *(makers[store](sight, regions) for store in stores)]

        found = eye.look([paths[row] for row in block], scene, detect=True)

        def column(index: int) -> Computed:
            return [own if isinstance(own, InputError) else own[index] for own in found]

        for index, store in enumerate(stores, 1):
            store.write(block, column(index))
        return column(0)

    fill(out, names, eye.layout, compute, part, source=detector.name, classes=eye.classes)


def extract_graphs(
    out: Path,
    part: Part,
    regions: Path,
    max_edges: int,
    relation_model: Path | None = None,
    detector: Path | None = None,
    images: Sequence[Path] = (),
) -> None:
    store = Store(regions)
    maker = GraphMaker(relation_model, store.columns["boxes"].shape[0], max_edges)

    @functools.cache
    def second_pass(detector: Path) -> Callable[[range], Computed]:
        return revisit(load_detector(detector), store, images, maker)

    def compute(block: range) -> Computed:
        if detector:
            return second_pass(detector)(block)
        stored = store.read(block, "count", "size", "boxes")
        return [maker(None, unpad(stored, index)) for index in range(len(block))]

    fill(out, store.names, maker.layout, compute, part, **maker.description)
