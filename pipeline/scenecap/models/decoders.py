"""Decoders: from a reader's memory and the words so far to the state that picks the next word.

`forward` runs whole captions, packed. `start` and `step` go word by word; their state is a list
of tensors with one row for each sentence, so a search can reorder and drop sentences.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from scenecap.kernels import Dropout, Linear, StepLinear
from scenecap.models.batch import Captions, Rows
from scenecap.models.encoders import Encoded
from scenecap.models.layers import FeedForward, SelfAttention
from scenecap.models.readers import Memory, Reading, make_reader
from scenecap.settings import Model

State = list[Tensor]


def _cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM's new hidden and cell states, from its gates in torch's order."""
    entry, forget, candidate, output = gates.chunk(4, 1)
    cell = torch.addcmul(forget.sigmoid() * cell, entry.sigmoid(), candidate.contiguous().tanh())
    return output.sigmoid() * cell.tanh(), cell


class TwoLstms(nn.Module):
    """SGCL Eq. 8 and 12. The first LSTM's input weights are held in three parts, so that the
    image's term is computed once per image and the words' term once per batch."""

    def __init__(self, options: Model, sources: Sequence[int]) -> None:
        super().__init__()
        self.size, self.word_size = size, words = options.hidden, options.word_size
        self.reader = make_reader(options, size, sources)
        self.from_image = Linear(sum(sources), 4 * size)
        self.from_word = StepLinear(words, 4 * size)
        self.first = StepLinear(2 * size, 4 * size)
        self.second = StepLinear(self.reader.size + 2 * size, 4 * size)
        self.second_bias = nn.Parameter(torch.zeros(4 * size))
        # With torch's smaller default, the last word barely reaches the output at first.
        nn.init.kaiming_normal_(self.from_word.weight)
        nn.init.kaiming_normal_(self.second.weight)

    def remember(self, encoded: Sequence[Encoded]) -> Memory:
        if torch.is_grad_enabled():
            for layer in self.modules():
                if isinstance(layer, StepLinear):
                    layer.record()
        image = self.from_image(torch.cat([source.summary for source in encoded], 1))
        return image, self.reader.remember(*encoded)

    def start(self, memory: Memory, rows: Rows) -> State:
        count = rows.images * rows.copies if rows.slots is None else len(rows.slots)
        return [memory[0].new_zeros(count, self.size)] * 4

    def _advance(
        self, memory: Memory, rows: Rows, given: Tensor, state: State
    ) -> tuple[Reading, State]:
        h1, c1, h2, c2 = state
        h1, c1 = _cell(given + self.first(torch.cat([h2, h1], 1)), c1)
        read, weights = self.reader(memory[1], rows, h1)
        h2, c2 = _cell(self.second(torch.cat([h1, read, h2], 1)) + self.second_bias, c2)
        return (h2, weights), [h1, c1, h2, c2]

    def step(
        self, memory: Memory, rows: Rows, words: Tensor, state: State
    ) -> tuple[Reading, State]:
        return self._advance(memory, rows, self.from_word(words) + rows.share(memory[0]), state)

    def forward(self, memory: Memory, captions: Captions, words: Tensor) -> Tensor:
        def rows(count: int | None) -> Rows:
            return Rows(captions.images, captions.copies, captions.slots[:count])

        given = self.from_word(words) + rows(None).share(memory[0])
        state, outputs = self.start(memory, rows(captions.counts[0])), []
        for count, terms in zip(captions.counts, given.split(captions.counts), strict=True):
            if count < len(state[0]):
                state = [part[:count] for part in state]
            (hidden, _), state = self._advance(memory, rows(count), terms, state)
            outputs.append(hidden)
        return torch.cat(outputs)


class _Layer(nn.Module):
    def __init__(self, options: Model, sources: Sequence[int]) -> None:
        super().__init__()
        self.attention, self.feed_forward = SelfAttention(options), FeedForward(options)
        self.norm = nn.LayerNorm(options.width)
        self.reader = make_reader(options, options.width, sources)
        self.output = nn.Sequential(
            Linear(self.reader.size, options.width), Dropout(options.layer_dropout)
        )

    def forward(self, memory: Memory, rows: Rows, x: Tensor, from_words: Tensor) -> Reading:
        """All that follows the attention over earlier words."""
        x = x + self.attention.output(from_words)
        read, weights = self.reader(memory, rows, self.norm(x))
        return self.feed_forward(x + self.output(read)), weights


class Transformer(nn.Module):
    """A Transformer decoder with a reader in the place of each layer's cross-attention."""

    def __init__(self, options: Model, sources: Sequence[int]) -> None:
        super().__init__()
        self.size = self.word_size = options.width
        self.layers = [_Layer(options, sources) for _ in range(options.layers)]
        self.stack = nn.ModuleList(self.layers)
        self.norm = nn.LayerNorm(self.size)
        index = torch.arange(self.size)
        self.rates = nn.Buffer(10_000 ** (-(index // 2 * 2) / self.size), persistent=False)
        self.phases = nn.Buffer(index % 2 * torch.pi / 2, persistent=False)

    def _position(self, positions: Tensor | int) -> Tensor:
        """(P, 1), or one for all → sines and cosines."""
        return (positions * self.rates + self.phases).sin()

    def remember(self, encoded: Sequence[Encoded]) -> Memory:
        return tuple(layer.reader.remember(*encoded) for layer in self.layers)

    def start(self, memory: Memory, rows: Rows) -> State:
        return []

    def step(
        self, memory: Memory, rows: Rows, words: Tensor, state: State
    ) -> tuple[Reading, State]:
        """The state is each layer's cached keys and values, (R, H, words so far, d)."""
        x = words + self._position(state[0].shape[2] if state else 0)
        cache: State = []
        for layer, own in zip(self.layers, memory, strict=True):
            query, *new = layer.attention.split(layer.attention.project(x)[:, None])
            for part in new:
                cache.append(torch.cat([state[len(cache)], part], 2) if state else part)
            x, weights = layer(own, rows, x, layer.attention.attend(query, *cache[-2:])[:, 0])
        return (self.norm(x), weights), cache

    def forward(self, memory: Memory, captions: Captions, words: Tensor) -> Tensor:
        length = len(captions.counts)
        slots = captions.slots * length + captions.positions
        by_sentence = Rows(captions.images * captions.copies, length, slots)
        by_image = Rows(captions.images, captions.copies * length, slots)
        x = words + self._position(captions.positions[:, None])
        for layer, own in zip(self.layers, memory, strict=True):
            qkv = layer.attention.split(by_sentence.spread(layer.attention.project(x)))
            from_words = by_sentence.collect(layer.attention.attend(*qkv, causal=True))
            x, _ = layer(own, by_image, x, from_words)
        return self.norm(x)
