"""The relation models: the frequency prior, IMP (Xu et al. 2017), MOTIFS (Zellers et al. 2018)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from scenecap.graphs.pairs import Candidates
from scenecap.kernels import Dropout, Linear
from scenecap.regions.boxes import GEOMETRY, PAIR_GEOMETRY, centre, geometry, pair_geometry
from scenecap.settings import RelationNetwork

LABEL_SIZE = 200


class Prediction(NamedTuple):
    """Object logits (N, C), predicate logits (P, R), and final node and edge states."""

    objects: Tensor
    predicates: Tensor
    nodes: Tensor
    edges: Tensor


def log_prior(counts: Tensor, overall: Tensor) -> Tensor:
    """log P(predicate | classes) from counts (P, R), smoothed towards the overall shares (R,)."""
    smoothed = counts + (overall + 1) / (overall + 1).sum()
    return smoothed.log() - smoothed.sum(-1, keepdim=True).log()


class RelationModel(nn.Module):
    """`counts[subject class, object class, predicate]` comes from the training pairs."""

    counts: Tensor

    def __init__(
        self, options: RelationNetwork, features: int, classes: int, predicates: int
    ) -> None:
        super().__init__()
        self.options, size = options, options.hidden

        def visual() -> nn.Module:
            norm = nn.LayerNorm(features, elementwise_affine=False)
            return nn.Sequential(norm, Dropout(options.dropout), Linear(features, size))

        self.node_look, self.edge_look = visual(), visual()
        self.node_place = Linear(GEOMETRY, size)
        self.edge_place = nn.Sequential(Linear(PAIR_GEOMETRY, size), nn.ReLU(), Linear(size, size))
        self.dropout = Dropout(options.dropout)
        self.objects, self.predicates = Linear(size, classes), Linear(size, predicates)
        self.register_buffer("counts", torch.zeros(classes, classes, predicates))

    def embed(self, batch: Candidates) -> tuple[Tensor, Tensor]:
        nodes = self.node_look(batch.features) + self.node_place(geometry(batch.boxes))
        layout = pair_geometry(*batch.boxes[batch.pairs].unbind(1))
        return nodes.relu(), (self.edge_look(batch.unions) + self.edge_place(layout)).relu()

    def prior(self, labels: Tensor, pairs: Tensor, own: Tensor | None = None) -> Tensor:
        """`own` (P,) takes each training pair's answer out of its counts, or the model would
        learn to trust the prior more than new images justify."""
        counts = self.counts[*labels[pairs].T]
        if own is not None:
            counts = counts - F.one_hot(own, counts.shape[1])
        weights = torch.ones_like(self.counts[0, 0])
        weights[0] = self.options.background_weight
        return log_prior(counts * weights, self.counts.sum((0, 1)) * weights)


class Imp(RelationModel):
    """Node and edge GRUs that exchange gated messages. Like the paper's, it reads no labels."""

    def __init__(
        self, options: RelationNetwork, features: int, classes: int, predicates: int
    ) -> None:
        super().__init__(options, features, classes, predicates)
        size = options.hidden
        self.node_gru, self.edge_gru = nn.GRUCell(size, size), nn.GRUCell(size, size)
        self.subject_gates, self.object_gates = nn.Linear(2 * size, 2), nn.Linear(2 * size, 2)

    def forward(self, batch: Candidates, answers: Tensor | None = None) -> Prediction:
        nodes, edges = self.embed(batch)
        nodes, edges = self.node_gru(nodes), self.edge_gru(edges)
        ends = list(zip(batch.pairs.T, (self.subject_gates, self.object_gates), strict=True))
        for _ in range(self.options.rounds):
            to_nodes, to_edges = torch.zeros_like(nodes), torch.zeros_like(edges)
            for end, gates in ends:
                states = nodes.index_select(0, end)
                inward, outward = gates(torch.cat([states, edges], 1)).sigmoid().chunk(2, 1)
                to_nodes = to_nodes.index_add(0, end, (inward * edges).to(nodes.dtype))  # Eq. 3
                to_edges = to_edges + outward * states  # Eq. 4
            nodes, edges = self.node_gru(to_nodes, nodes), self.edge_gru(to_edges, edges)
        objects, predicates = (
            self.objects(self.dropout(nodes)),
            self.predicates(self.dropout(edges)),
        )
        return Prediction(objects, predicates, nodes, edges)


class Motifs(RelationModel):
    """Object context, label decoding and edge context, over boxes from left to right."""

    def __init__(
        self, options: RelationNetwork, features: int, classes: int, predicates: int
    ) -> None:
        super().__init__(options, features, classes, predicates)
        size, half = options.hidden, (options.hidden + 1) // 2
        self.labels = nn.Embedding(classes + 1, LABEL_SIZE)  # the last one starts the decoder
        self.object_context = nn.LSTM(size, half, bidirectional=True)
        self.decoder = nn.LSTM(2 * half + size + LABEL_SIZE, size)
        self.edge_context = nn.LSTM(2 * half + LABEL_SIZE, half, bidirectional=True)
        self.roles = Linear(2 * half, 2 * size)
        nn.init.ones_(self.roles.bias)
        nn.init.normal_(self.labels.weight, std=0.3)
        # It starts as the frequency prior, and moves away only as far as validation rewards.
        nn.init.zeros_(self.predicates.weight)
        nn.init.zeros_(self.predicates.bias)

    def forward(self, batch: Candidates, answers: Tensor | None = None) -> Prediction:
        def along(lstm: nn.LSTM, *inputs: Tensor) -> Tensor:
            sequences = torch.cat(inputs, 1).split(batch.counts)
            return torch.cat(unpack_sequence(lstm(pack_sequence([*sequences], False))[0]))

        nodes, edges = self.embed(batch)
        counts = batch.pairs.new_tensor(batch.counts)
        image = torch.repeat_interleave(counts)
        order = (2 * image + centre(batch.boxes)[:, 0].double()).argsort(stable=True)
        back, start = order.argsort(), self.labels.num_embeddings - 1
        context = along(self.object_context, nodes[order])
        seen = torch.cat([context, nodes[order]], 1)
        if batch.labels is None:
            objects = self._decode(seen, start)
            labels = objects.argmax(1)
        else:
            labels = batch.labels[order]
            previous = labels.roll(1).index_fill(0, counts.cumsum(0) - counts, start)
            objects = self.objects(self.dropout(along(self.decoder, seen, self.labels(previous))))
        states = along(self.edge_context, context, self.labels(labels))[back]
        as_subject, as_object = self.roles(self.dropout(states)).chunk(2, 1)
        subjects, targets = batch.pairs.T
        edges = as_subject.index_select(0, subjects) * as_object.index_select(0, targets) * edges
        bias = self.prior(labels[back], batch.pairs, answers)
        predicates = self.predicates(self.dropout(edges)) + bias
        return Prediction(objects[back], predicates, states[:, : self.options.hidden], edges)

    def _decode(self, seen: Tensor, start: int) -> Tensor:
        """One image's object logits, each conditioned on the label chosen before it."""
        label, state, logits = torch.tensor([start], device=seen.device), None, []
        for region in seen.split(1):
            output, state = self.decoder(torch.cat([region, self.labels(label)], 1), state)
            logits.append(self.objects(output))
            label = logits[-1].argmax(1)
        return torch.cat(logits)


NETWORKS = {"imp": Imp, "motifs": Motifs}
