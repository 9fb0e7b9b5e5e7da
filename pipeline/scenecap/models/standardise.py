"""Bringing any detector's features to one scale."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from scenecap.models.batch import Images, Sizes

NORM = 4.5
"""The typical length of a standardised feature, whatever its size."""


class _Scale(nn.Module):
    mean: Tensor
    gain: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("gain", torch.full((size,), NORM / max(1, size) ** 0.5))

    def fit(self, features: Tensor) -> None:
        if len(features) > 1 and (variance := features.var(0)).any():
            self.mean = features.mean(0)
            # The floor keeps a channel that is nearly always silent from shouting when it is not.
            self.gain = NORM * (len(variance) * (variance + 0.05 * variance.mean())).rsqrt()

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.gain, features, self.gain)


class Standardise(nn.Module):
    """Each channel, by its mean and spread over training images. Raw features share a large
    common part, through which Adam's first steps saturate an LSTM's gates."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.features, self.whole = _Scale(sizes.features), _Scale(sizes.whole)
        self.nodes, self.edges = _Scale(sizes.nodes), _Scale(sizes.edges)

    def fit(self, images: Images) -> None:
        self.features.fit(images.features[images.mask])
        self.whole.fit(images.whole)
        if graph := images.graph:
            self.nodes.fit(graph.nodes[graph.node_mask])
            self.edges.fit(graph.edges[graph.edge_mask])

    def forward(self, images: Images) -> Images:
        graph = images.graph if len(self.nodes.mean) else None
        if graph:
            graph = replace(graph, nodes=self.nodes(graph.nodes), edges=self.edges(graph.edges))
        features, whole = self.features(images.features), self.whole(images.whole)
        return replace(images, features=features, whole=whole, graph=graph)
