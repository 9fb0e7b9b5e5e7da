"""From one photograph's regions to its scene graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenecap.files import read_record
from scenecap.graphs.networks import NETWORKS, RelationModel
from scenecap.graphs.pairs import Candidates, nearby, union_features
from scenecap.kernels import default_device
from scenecap.regions import boxes as geometry
from scenecap.regions.detector import Sight, as_row
from scenecap.settings import RelationNetwork
from scenecap.store import Layout, Row
from scenecap.weights import load_strictly, read_weights

SPATIAL_PREDICATES = ["", "inside", "overlapping", "left of", "above"]


@dataclass
class Relation:
    """`subject` and `object` are places in the image's list of regions."""

    subject: int
    predicate: str
    object: int
    score: float


def relations_in(row: Row, predicates: Sequence[str]) -> list[Relation]:
    edges = zip(row["ends"].tolist(), row["predicates"], row["edge_scores"].tolist(), strict=True)
    found = [Relation(a, predicates[label], b, round(score, 3)) for (a, b), label, score in edges]
    return found[: row["edge_count"]]


def load_relation_model(folder: Path) -> RelationModel:
    record = read_record(folder / "relations.json")
    sizes = record["features"], len(record["classes"]), len(record["predicates"])
    model = NETWORKS[record["model"]](RelationNetwork(**record["network"]), *sizes)
    load_strictly(model, read_weights(folder / "weights.safetensors"), folder)
    return model.to(default_device()).eval()


def choose_edges(pairs: Tensor, probabilities: Tensor, count: int, most: int) -> Tensor:
    """Indices of the pairs that become edges, best first: not background, and of a pair's two
    directions the likelier (EIVRN §3.1.1). `probabilities` is (P, R), the background first."""
    scores = probabilities[:, 1:].amax(1)
    table = scores.new_zeros(count, count).index_put_(tuple(pairs.T), scores)
    reverse = table[pairs[:, 1], pairs[:, 0]]
    likelier = (scores > reverse) | ((scores == reverse) & (pairs[:, 0] < pairs[:, 1]))
    kept = (likelier & (probabilities[:, 0] < 0.5)).nonzero()[:, 0]
    return kept[scores[kept].argsort(descending=True, stable=True)[:most]]


def _spatial(boxes: Tensor, pairs: Tensor) -> Tensor:
    """Relations from geometry alone, as probabilities (P, R) that favour close pairs."""
    a, b = boxes[pairs].unbind(1)
    across, down = (geometry.centre(b) - geometry.centre(a)).T
    smaller = geometry.area(a) <= geometry.area(b)
    inside = geometry.intersection(a, b) > 0.9 * geometry.area(a).minimum(geometry.area(b))
    overlapping = geometry.iou(a, b) > 0.25
    sideways = across.abs() > down.abs()
    predicate = torch.where(inside, 1, torch.where(overlapping, 2, torch.where(sideways, 3, 4)))
    holds = torch.where(inside | overlapping, smaller, torch.where(sideways, across, down) > 0)
    closeness = 1 / (1 + across.hypot(down) / 2)
    probabilities = F.one_hot(predicate, len(SPATIAL_PREDICATES)) * (holds * closeness)[:, None]
    probabilities[:, 0] = 1 - probabilities.sum(1)
    return probabilities


class GraphMaker:
    """Regions to a scene graph, by a trained relation model or, without one, by geometry."""

    def __init__(self, folder: Path | None, regions: int, max_edges: int) -> None:
        self.model = load_relation_model(folder) if folder else None
        self.max_edges, self.predicates = max_edges, SPATIAL_PREDICATES
        node_size, edge_size = geometry.GEOMETRY, geometry.PAIR_GEOMETRY
        if folder and self.model:
            node_size = edge_size = self.model.options.hidden
            self.predicates = read_record(folder / "relations.json")["predicates"]
        self.description: dict[str, Any] = {
            "source": folder.name if folder else "",
            "predicates": self.predicates,
        }
        self.layout: Layout = {
            "edge_count": ((), "int16"),
            "nodes": ((regions, node_size), "float16"),
            "edges": ((max_edges, edge_size), "float16"),
            "ends": ((max_edges, 2), "int16"),
            "predicates": ((max_edges,), "int16"),
            "edge_scores": ((max_edges,), "float32"),
        }

    @torch.no_grad()
    def __call__(self, sight: Sight | None, regions: Row) -> Row:
        boxes = torch.as_tensor(regions["boxes"], device=default_device())
        pairs = nearby(boxes, regions["size"].tolist()).nonzero()
        if self.model and sight:
            features = torch.as_tensor(regions["features"], device=boxes.device).half().float()
            unions = union_features(sight, boxes, pairs)
            found = self.model(Candidates([len(boxes)], features, boxes, pairs, unions))
            nodes, edges, probabilities = found.nodes, found.edges, found.predicates.softmax(1)
        else:
            nodes, edges = geometry.geometry(boxes), geometry.pair_geometry(*boxes[pairs].unbind(1))
            probabilities = _spatial(boxes, pairs)
        kept = choose_edges(pairs, probabilities, len(boxes), self.max_edges)
        scores, predicates = probabilities[kept, 1:].max(1)
        row = as_row(
            nodes=nodes,
            edges=edges[kept],
            ends=pairs[kept],
            predicates=predicates + 1,
            edge_scores=scores,
        )
        return row | {"edge_count": np.array(len(kept))}
