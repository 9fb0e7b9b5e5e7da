"""Readers: what a decoder takes from the encoded image at each word.

`remember` does all that the words do not change, once per image. `forward(memory, rows, query)`
maps queries (R, ·) to what they read (R, size) and their weights on the regions (B, S, N).
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenecap.errors import InputError
from scenecap.kernels import Dropout, Linear, StepLinear, tanh_scores
from scenecap.models.batch import Rows
from scenecap.models.encoders import Encoded
from scenecap.models.layers import grouped_softmax, join_heads, score_bias, split_heads
from scenecap.settings import Model

Memory = tuple[Any, ...]
Reading = tuple[Tensor, Tensor]


class Reader(nn.Module):
    size: int

    def remember(self, *encoded: Encoded) -> Memory:
        raise NotImplementedError


class Additive(Reader):
    """Up-Down's attention (SGCL Eq. 9, EIVRN Eq. 6 and 7): softmax(w·tanh(W_v v_i + W_h h))."""

    def __init__(self, options: Model, query: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.key = Linear(size, options.attention_size)
        self.query = StepLinear(query, options.attention_size)
        self.score = nn.Linear(options.attention_size, 1, bias=False)

    def remember(self, *encoded: Encoded) -> Memory:
        values = encoded[0].values
        return self.key(values), values, score_bias(encoded[0].mask, values)

    def weigh(self, mixed: Tensor, bias: Tensor, rows: Rows) -> Tensor:
        """Each row's W_v v_i + W_h h (R, N, A) → weights (B, S, N)."""
        return (rows.spread(tanh_scores(mixed, self.score.weight[0])) + bias).softmax(-1)

    def forward(self, memory: Memory, rows: Rows, query: Tensor) -> Reading:
        keys, values, bias = memory
        weights = self.weigh(rows.add(keys, self.query(query)), bias, rows)
        return rows.collect(weights @ values), weights


class MultiHead(Reader):
    """The Transformer's cross-attention, less its output layer."""

    def __init__(self, options: Model, query: int, size: int) -> None:
        super().__init__()
        self.size, self.heads = options.width, options.heads
        self.key_value, self.query = Linear(size, 2 * self.size), StepLinear(query, self.size)
        self.dropout = Dropout(options.layer_dropout)

    def remember(self, *encoded: Encoded) -> Memory:
        both = self.key_value(encoded[0].values)
        keys, values = (split_heads(part, self.heads).contiguous() for part in both.chunk(2, -1))
        return keys.mT * keys.shape[-1] ** -0.5, values, score_bias(encoded[0].mask, both)[:, None]

    def forward(self, memory: Memory, rows: Rows, query: Tensor) -> Reading:
        keys, values, bias = memory
        queries = split_heads(rows.spread(self.query(query)), self.heads)
        weights = (queries @ keys + bias).softmax(-1)
        return rows.collect(join_heads(self.dropout(weights) @ values)), weights.detach().mean(1)


def attention(options: Model, query: int, size: int) -> Reader:
    return (Additive if options.attention == "additive" else MultiHead)(options, query, size)


class GraphReader(Reader):
    """SGCL Eq. 9 to 11: attend to the regions, then to the graph given c = [h; x].

    A relation sends each of its ends a message m = W_role [other end; relation]. Eq. 10 is
    g_i = v_i + ELU(Σ α m) over the messages to i, with α = softmax(a·LeakyReLU(W_i v_i + W_m m
    + W_c c)). The context sits inside the nonlinearity, or it would cancel in the softmax.
    """

    def __init__(self, options: Model, query: int, regions: int, nodes: int) -> None:
        super().__init__()
        self.regions = attention(options, query, regions)
        context = query + self.regions.size
        self.to_subject, self.to_object = Linear(2 * nodes, nodes), Linear(2 * nodes, nodes)
        self.receiver_key, self.message_key = Linear(nodes, nodes), Linear(nodes, nodes, bias=False)
        self.context, self.score = StepLinear(context, nodes), nn.Linear(nodes, 1, bias=False)
        self.nodes = Additive(options, context, nodes)
        self.size = self.regions.size + nodes

    def remember(self, *encoded: Encoded) -> Memory:
        regions, scene = encoded
        graph = scene.graph
        assert graph is not None
        nodes, count = scene.values, scene.values.shape[1]

        def at(ends: Tensor, values: Tensor) -> Tensor:
            return values.gather(1, ends[..., None].expand(-1, -1, values.shape[2]))

        subjects, objects = graph.ends.unbind(-1)
        to_subject = self.to_subject(torch.cat([at(objects, nodes), graph.edges], -1))
        to_object = self.to_object(torch.cat([at(subjects, nodes), graph.edges], -1))
        messages, receivers = (
            torch.cat([to_subject, to_object], 1),
            torch.cat([subjects, objects], 1),
        )
        keys = at(receivers, self.receiver_key(nodes)) + self.message_key(messages)
        # Padding edges go to one extra node, which nothing reads.
        receivers = receivers.masked_fill(~graph.edge_mask.repeat(1, 2), count)
        inbox = F.one_hot(receivers, count + 1)[..., :count].mT[:, None].to(nodes.dtype)
        edges = keys, messages, inbox.contiguous(), receivers
        return self.regions.remember(regions), nodes, score_bias(scene.mask, nodes), edges

    def message_weights(self, memory: Memory, rows: Rows, context: Tensor) -> Tensor:
        """α, (B, S, 2E)."""
        keys, _, inbox, receivers = memory[3]
        scores = F.leaky_relu_(rows.add(keys, self.context(context)), 0.2) @ self.score.weight[0]
        return rows.spread(grouped_softmax(scores, rows.share(receivers), inbox.shape[2] + 1))

    def forward(self, memory: Memory, rows: Rows, query: Tensor) -> Reading:
        region_memory, nodes, bias, (_, messages, inbox, _) = memory
        attended, weights = self.regions(region_memory, rows, query)
        context = torch.cat([query, attended], 1)
        mixing = self.message_weights(memory, rows, context)[:, :, None].to(inbox.dtype) * inbox
        received = rows.collect((mixing.flatten(1, 2) @ messages).unflatten(1, (rows.copies, -1)))
        updated = rows.share(nodes) + F.elu(received)
        mixed = self.nodes.key(updated) + self.nodes.query(context)[:, None]
        node_weights = rows.collect(self.nodes.weigh(mixed, bias, rows))
        return torch.cat([attended, (node_weights[:, None] @ updated)[:, 0]], 1), weights


class TwoSources(Reader):
    """EIVRN's explicit and implicit readings x and m, added or by Dynamic Mixture Attention:

    g = σ(W_g [x; m; W_h h]) (Eq. 8),  v = g ⊙ x + (1 − g) ⊙ m (Eq. 9)
    """

    def __init__(self, options: Model, query: int, first: int, second: int) -> None:
        super().__init__()
        self.explicit = attention(options, query, first)
        self.implicit = attention(options, query, second)
        self.size = size = self.explicit.size
        if self.implicit.size != size:
            raise InputError(f"The {options.reader} reader needs two encoders of one size.")
        mixture = options.reader == "mixture"
        self.state = StepLinear(query, size) if mixture and query != size else nn.Identity()
        self.gate = StepLinear(3 * size, size) if mixture else None

    def remember(self, *encoded: Encoded) -> Memory:
        return self.explicit.remember(encoded[0]), self.implicit.remember(encoded[1])

    def forward(self, memory: Memory, rows: Rows, query: Tensor) -> Reading:
        explicit, first = self.explicit(memory[0], rows, query)
        implicit, second = self.implicit(memory[1], rows, query)
        weights = (first + second).detach() / 2
        if self.gate is None:
            return explicit + implicit, weights
        gate = self.gate(torch.cat([explicit, implicit, self.state(query)], 1)).sigmoid()
        return implicit + gate * (explicit - implicit), weights


def make_reader(options: Model, query: int, sources: Sequence[int]) -> Reader:
    if options.reader == "plain":
        return attention(options, query, *sources)
    return (GraphReader if options.reader == "graph" else TwoSources)(options, query, *sources)
