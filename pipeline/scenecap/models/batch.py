"""What a captioner reads: padded images, and captions packed without padding.

B images have up to N regions and E edges each, and S sentences (captions, beams or samples).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from scenecap.data.text import START


@dataclass(frozen=True)
class Sizes:
    """The sizes that the data fixes. Zero means absent."""

    words: int
    features: int
    whole: int
    word_vector: int = 0
    nodes: int = 0
    edges: int = 0
    predicates: int = 0


@dataclass
class Graph:
    """nodes (B, N, ·), edges (B, E, ·), ends (B, E, 2) as subject and object, predicates (B, E)."""

    nodes: Tensor
    node_mask: Tensor
    edges: Tensor
    ends: Tensor
    predicates: Tensor
    edge_mask: Tensor

    def rewired(self) -> "Graph":
        """Each edge between two arbitrary nodes. The draw is fixed, not per batch, so that a
        caption still depends on its image alone."""
        draws = np.random.default_rng(0).integers(2**31, size=(self.ends.shape[1], 2))
        first, second = torch.from_numpy(draws).to(self.ends.device).T
        count = self.node_mask.sum(1, keepdim=True).clamp(min=2)
        subjects = first % count
        ends = torch.stack([subjects, (subjects + 1 + second % (count - 1)) % count], -1)
        return replace(self, ends=ends * self.edge_mask[..., None])


@dataclass
class Images:
    """features (B, N, D), boxes (B, N, 4), mask (B, N) true at real regions, whole (B, ·)."""

    features: Tensor
    boxes: Tensor
    mask: Tensor
    whole: Tensor
    graph: Graph | None = None

    @classmethod
    def of(cls, stored: Mapping[str, np.ndarray], device: torch.device) -> "Images":
        """From a store's rows, less the padding that no image in the batch needs."""

        def take(key: str, length: int | None = None, dtype: torch.dtype = torch.float) -> Tensor:
            return torch.from_numpy(stored[key][:, :length]).to(device).to(dtype)

        def mask(key: str) -> Tensor:
            counts = stored[key][:, None]
            return torch.from_numpy(np.arange(max(1, counts.max())) < counts).to(device)

        real = mask("count")
        regions = real.shape[1]
        images = cls(take("features", regions), take("boxes", regions), real, take("whole"))
        if "edge_count" in stored:
            linked = mask("edge_count")
            edges = linked.shape[1]
            ends, predicates = (
                take("ends", edges, torch.long),
                take("predicates", edges, torch.long),
            )
            nodes = take("nodes", regions)
            images.graph = Graph(nodes, real, take("edges", edges), ends, predicates, linked)
        return images


@dataclass
class Rows:
    """Where flat rows lie in the (B, S) grid, so that products skip absent rows while attention
    reads each image's memory once for all its rows. Without `slots` the grid is full."""

    images: int
    copies: int
    slots: Tensor | None = None

    def spread(self, x: Tensor) -> Tensor:
        """(R, ·) → (B, S, ·), zero where there is no row."""
        if self.slots is not None:
            x = x.new_zeros(self.images * self.copies, x.shape[1]).index_copy_(0, self.slots, x)
        return x.view(self.images, self.copies, -1)

    def collect(self, x: Tensor) -> Tensor:
        """(B, S, ·) → (R, ·)."""
        x = x.flatten(0, 1)
        return x if self.slots is None else x.index_select(0, self.slots)

    def share(self, x: Tensor) -> Tensor:
        """(B, ·) → (R, ·): each row gets its image's."""
        if self.slots is None:
            return x.repeat_interleave(self.copies, 0)
        return x.index_select(0, self.slots // self.copies)

    def add(self, shared: Tensor, own: Tensor) -> Tensor:
        """(B, M, d), (R, d) → (R, M, d): each row's vector added to each of its image's."""
        if self.slots is None:
            return (shared[:, None] + self.spread(own)[:, :, None]).flatten(0, 1)
        return self.share(shared).add_(own[:, None])


@dataclass
class Captions:
    """P tokens in order of position, then of sentence, longest first. `counts[t]` sentences
    reach position t. `slots` (P,) places each token's sentence in the (B, S) grid."""

    images: int
    copies: int
    counts: list[int]
    inputs: Tensor
    targets: Tensor
    slots: Tensor
    positions: Tensor

    @classmethod
    def of(cls, sentences: Sequence[Sequence[Sequence[int]]], device: torch.device) -> "Captions":
        """`sentences[image][copy]` are the target tokens, with the end token where there is one."""
        copies = max(map(len, sentences))
        grid = np.zeros((len(sentences), copies), int)
        for image, own in enumerate(sentences):
            grid[image, : len(own)] = list(map(len, own))
        lengths = grid.ravel()
        present = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.full((len(lengths), lengths.max() + 1), START)
        tokens[:, 1:][present] = np.concatenate([line for own in sentences for line in own])
        order = np.argsort(-lengths, kind="stable")
        positions, ranks = present[order].T.nonzero()
        slots = order[ranks]
        packed = np.stack(
            [tokens[slots, positions], tokens[slots, positions + 1], slots, positions]
        )
        tensors = torch.from_numpy(packed).to(device)
        return cls(len(sentences), copies, present.sum(0).tolist(), *tensors)
