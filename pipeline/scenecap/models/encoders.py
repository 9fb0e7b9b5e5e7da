"""Encoders: each turns a batch of images into vectors for a reader, once."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenecap.kernels import Dropout, Linear
from scenecap.models.batch import Graph, Images, Sizes
from scenecap.models.layers import TransformerEncoder, grouped_softmax, masked_mean
from scenecap.regions.boxes import GEOMETRY, geometry
from scenecap.settings import Model


@dataclass
class Encoded:
    """values (B, N, size), mask (B, N), and their summary (B, size)."""

    values: Tensor
    mask: Tensor
    summary: Tensor
    graph: Graph | None = None

    @classmethod
    def of(cls, values: Tensor, mask: Tensor, graph: Graph | None = None) -> "Encoded":
        return cls(values, mask, masked_mean(values, mask), graph)


class Embed(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(Linear(inputs, outputs), Dropout(dropout))


class Encoder(nn.Module):
    size: int


class Regions(Encoder):
    """Each region alone: SGCL's X."""

    def __init__(self, options: Model, sizes: Sizes) -> None:
        super().__init__()
        self.size = options.hidden if options.decoder == "lstm" else options.width
        self.embed = Embed(sizes.features, self.size, options.dropout)

    def forward(self, images: Images) -> Encoded:
        return Encoded.of(self.embed(images.features), images.mask)


class SceneGraph(Encoder):
    """SGCL's G: the relation model's node states, and its edge states with their predicates."""

    def __init__(self, options: Model, sizes: Sizes) -> None:
        super().__init__()
        self.size = options.graph_size
        self.nodes = Embed(sizes.nodes, self.size, options.dropout)
        self.edges = Embed(sizes.edges, self.size, options.dropout)
        self.predicates = nn.Embedding(sizes.predicates, self.size)
        nn.init.normal_(self.predicates.weight, std=0.3)

    def forward(self, images: Images) -> Encoded:
        graph = images.graph
        assert graph is not None
        edges = self.edges(graph.edges) + self.predicates(graph.predicates)
        return Encoded.of(self.nodes(graph.nodes), graph.node_mask, replace(graph, edges=edges))


class GatedGcn(Encoder):
    """EIVRN Eq. 2 and 3. Node i sums over its neighbours j and itself:

    v'_i = ReLU(Σ_j g_ij (W_dir(i,j) v_j + b_lab(i,j)))
    g_i· = softmax(w·tanh(W_a v_sub + W_b v_obj))
    """

    def __init__(self, options: Model, sizes: Sizes) -> None:
        super().__init__()
        self.size = options.width
        # W for i→j, for j→i and for the self-loop, then W_a and W_b, as one product.
        self.project = Linear(sizes.features, 5 * self.size, bias=False)
        self.labels = nn.Embedding(sizes.predicates, self.size)  # label 0 is the self-loop's
        self.gate = nn.Linear(self.size, 1, bias=False)
        self.dropout = Dropout(options.dropout)
        nn.init.normal_(self.labels.weight, std=0.1)

    def forward(self, images: Images) -> Encoded:
        graph = images.graph
        assert graph is not None
        projected = self.project(images.features).flatten(0, 1)
        outgoing, incoming, own, as_subject, as_object = projected.chunk(5, 1)
        nodes = torch.arange(len(own), device=own.device)
        starts = nodes[:: images.mask.shape[1], None, None]
        subjects, objects = (graph.ends + starts)[graph.edge_mask].T
        labels = self.labels(graph.predicates[graph.edge_mask])

        ends = as_subject.index_select(0, subjects) + as_object.index_select(0, objects)
        scores = self.gate(torch.cat([ends, as_subject + as_object]).tanh())[:, 0]
        messages = [
            outgoing.index_select(0, objects) + labels,
            incoming.index_select(0, subjects) + labels,
            own + self.labels.weight[0],
        ]
        receivers = torch.cat([subjects, objects, nodes])
        gates = grouped_softmax(torch.cat([scores[: len(ends)], scores]), receivers, len(nodes))
        gated = gates[:, None] * torch.cat(messages)
        values = gated.new_zeros(own.shape).index_add_(0, receivers, gated).relu()
        return Encoded.of(self.dropout(values).unflatten(0, images.mask.shape), images.mask)


class RegionBert(Encoder):
    """EIVRN §3.2.1: a global token and the regions, each with its box, through a Transformer."""

    def __init__(self, options: Model, sizes: Sizes) -> None:
        super().__init__()
        self.size = options.width
        self.look, self.whole = Linear(sizes.features, self.size), Linear(sizes.whole, self.size)
        self.place = Linear(GEOMETRY, self.size)
        self.norm = nn.Sequential(nn.LayerNorm(self.size), Dropout(options.layer_dropout))
        self.layers = TransformerEncoder(options)
        self.dropout = Dropout(options.dropout)

    def tokens(self, images: Images) -> Tensor:
        """(B, 1 + N, d), the global token first."""
        whole = self.whole(images.whole)[:, None]
        looks = torch.cat([whole, self.look(images.features)], 1)
        everything = images.boxes.new_tensor([0, 0, 1, 1]).expand(len(looks), 1, 4)
        places = self.place(geometry(torch.cat([everything, images.boxes], 1)))
        return self.layers(self.norm(looks + places), F.pad(images.mask, (1, 0), value=True))

    def forward(self, images: Images) -> Encoded:
        return Encoded.of(self.dropout(self.tokens(images)[:, 1:]), images.mask)


class RegionTransformer(Encoder):
    """The plain Transformer baseline's encoder: regions without boxes or a global token."""

    def __init__(self, options: Model, sizes: Sizes) -> None:
        super().__init__()
        self.size = options.width
        self.embed = Embed(sizes.features, self.size, options.dropout)
        self.layers = TransformerEncoder(options)

    def forward(self, images: Images) -> Encoded:
        return Encoded.of(self.layers(self.embed(images.features), images.mask), images.mask)


ENCODERS = {
    "regions": Regions,
    "graph": SceneGraph,
    "gcn": GatedGcn,
    "bert": RegionBert,
    "transformer": RegionTransformer,
}
