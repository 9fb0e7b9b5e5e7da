"""Made-up images, stores and models, for tests and benchmarks."""

from dataclasses import replace

import numpy as np
import torch

from scenecap import store
from scenecap.data.text import END, SPECIAL
from scenecap.models.batch import Images, Sizes
from scenecap.models.captioner import Captioner
from scenecap.regions.detector import region_layout
from scenecap.settings import Model

ZOO = "COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml"
SIZES = Sizes(words=23, features=12, whole=10, word_vector=6, nodes=7, edges=9, predicates=5)
SMALL = Model(hidden=16, attention_size=8, word_size=10, graph_size=12, width=8, layers=2, heads=2)
SMALL = replace(SMALL, dropout=0, layer_dropout=0)
PARTS = {
    "updown": {},
    "sgcl": {"encoders": ("regions", "graph"), "reader": "graph"},
    "shuffled": {"encoders": ("regions", "graph"), "reader": "graph", "shuffle_edges": True},
    "transformer": {
        "encoders": ("transformer",),
        "decoder": "transformer",
        "attention": "multihead",
    },
    "eivrn-lstm": {"encoders": ("gcn", "bert"), "reader": "mixture"},
    "eivrn-added": {"encoders": ("gcn", "bert"), "reader": "added"},
    "eivrn-transformer": {
        "encoders": ("gcn", "bert"),
        "reader": "mixture",
        "decoder": "transformer",
    },
}


def captioner(name, sizes=SIZES, seed=0, **changes):
    torch.manual_seed(seed)
    return Captioner(replace(SMALL, **PARTS[name] | changes), sizes)


def layouts(sizes, regions, edges):
    graph = {
        "edge_count": ((), "int16"),
        "nodes": ((regions, sizes.nodes), "float16"),
        "edges": ((edges, sizes.edges), "float16"),
        "ends": ((edges, 2), "int16"),
        "predicates": ((edges,), "int16"),
    }
    return region_layout(regions, sizes.features, sizes.whole), graph


def scene(rng, sizes, regions, edges):
    """One image's rows of a region store and of a graph store."""
    corners = rng.random((regions, 2)) / 2
    pairs = np.array(np.triu_indices(regions, 1)).T
    ends = rng.permuted(rng.permutation(pairs)[:edges], axis=1)
    return {
        "count": np.array(regions),
        "size": np.array([640, 480]),
        "boxes": np.hstack([corners, corners + 0.1 + rng.random((regions, 2)) / 3]),
        "features": rng.random((regions, sizes.features), np.float32),
        "whole": rng.random(sizes.whole),
    }, {
        "edge_count": np.array(len(ends)),
        "nodes": rng.random((regions, sizes.nodes), np.float32),
        "edges": rng.random((len(ends), sizes.edges), np.float32),
        "ends": ends,
        "predicates": rng.integers(1, max(2, sizes.predicates), len(ends)),
    }


def stored(shapes=((5, 4), (1, 0), (3, 1), (6, 7)), sizes=SIZES):
    """Padded rows for images of the given (regions, edges)."""
    rng = np.random.default_rng(0)
    rows = [a | b for a, b in (scene(rng, sizes, *shape) for shape in shapes)]
    regions, graph = layouts(sizes, *np.max(shapes, 0).clip(1))
    return store.pad(rows, regions | graph)


def images(*arguments, **options):
    return Images.of(stored(*arguments, **options), torch.device("cpu"))


def write_stores(folder, count, sizes=SIZES, regions=(2, 6), edges=5):
    """Sealed stores of images named 0.jpg onwards. Returns the regions' and the graphs' folders."""
    names = [f"{row}.jpg" for row in range(count)]
    folders = [folder / "regions", folder / "graphs"][: 2 if edges else 1]
    for side, (out, layout) in enumerate(
        zip(folders, layouts(sizes, regions[1], edges), strict=False)
    ):

        def compute(block, side=side):
            for rng in map(np.random.default_rng, block):
                yield scene(rng, sizes, rng.integers(*regions, endpoint=True), edges)[side]

        predicates = [""] * sizes.predicates
        store.fill(out, names, layout, compute, source="made-up", classes=[], predicates=predicates)
        store.seal(out)
    return folders


def sentences(count, copies, words=SIZES.words):
    rng = np.random.default_rng(1)
    return [
        [
            [*rng.integers(len(SPECIAL), words, rng.integers(1, 7)).tolist(), END]
            for _ in range(copies)
        ]
        for _ in range(count)
    ]


def detector_weights(architecture):
    """A made-up Faster R-CNN checkpoint with the true keys and shapes. Plain random weights
    overflow and find nothing, so these are tamed until they give many different detections."""
    from scenecap.regions import visual_genome
    from scenecap.regions.faster_rcnn import build_network

    torch.manual_seed(0)
    network = build_network(architecture, None)
    state = network.state_dict()
    for key, value in state.items():
        if key.endswith(("conv3.norm.weight", "stem.conv1.norm.weight")):
            value.fill_(0.02 if "stem" in key else 0.15)
        elif key.endswith(("norm.running_mean", "norm.bias")):
            value.normal_(std=0.05)
    state["roi_heads.box_predictor.cls_score.weight"].normal_(std=0.15)
    if architecture == "visual-genome":
        anchors = next(iter(network.proposal_generator.anchor_generator.cell_anchors))
        state[visual_genome.ANCHORS] = anchors.round() + 8
        state["backbone.stem.conv1.norm.num_batches_tracked"] = torch.tensor(0)
        attribute_head = {
            "cls_embedding.weight": (1601, 256),
            "fc_attr.weight": (512, 2304),
            "fc_attr.bias": (512,),
            "attr_score.weight": (401, 512),
            "attr_score.bias": (401,),
        }
        state |= {f"roi_heads.box_predictor.{k}": torch.zeros(v) for k, v in attribute_head.items()}
    return dict(state)
