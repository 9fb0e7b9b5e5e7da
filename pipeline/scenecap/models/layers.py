"""Parts shared by encoders, readers and decoders. Transformer layers normalise their inputs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenecap.kernels import Dropout, Linear
from scenecap.models.batch import Rows
from scenecap.settings import Model


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(B, T, H·d) → (B, H, T, d)."""
    return x.view(*x.shape[:2], heads, -1).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """(B, N, d), (B, N) → (B, d)."""
    weights = mask.to(values.dtype)
    return ((weights / weights.sum(1, keepdim=True))[:, None] @ values)[:, 0]


def score_bias(mask: Tensor, like: Tensor) -> Tensor:
    """Added to attention scores, it hides the padding: (B, N) → (B, 1, N)."""
    return like.new_zeros(mask.shape).masked_fill_(~mask, -torch.inf)[:, None]


def grouped_softmax(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    """A softmax within each of `count` groups along the last axis; both are (..., M)."""
    scores = scores.float()
    zeros = scores.new_zeros(*scores.shape[:-1], count)
    highest = zeros.scatter_reduce(-1, groups, scores.detach(), "amax", include_self=False)
    powers = (scores - highest.gather(-1, groups)).exp()
    return powers / zeros.scatter_add(-1, groups, powers).gather(-1, groups)


class FeedForward(nn.Module):
    def __init__(self, options: Model) -> None:
        super().__init__()
        width, dropout = options.width, Dropout(options.layer_dropout)
        self.layers = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, 4 * width),
            nn.ReLU(),
            dropout,
            Linear(4 * width, width),
            dropout,
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class SelfAttention(nn.Module):
    """In three parts, between which a decoder unpacks its tokens or consults its cache."""

    def __init__(self, options: Model) -> None:
        super().__init__()
        width, self.heads, self.rate = options.width, options.heads, options.layer_dropout
        self.project = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width))
        self.output = nn.Sequential(Linear(width, width), Dropout(self.rate))

    def split(self, projected: Tensor) -> tuple[Tensor, ...]:
        """(B, T, 3·H·d) → queries, keys and values, each (B, H, T, d)."""
        return split_heads(projected, 3 * self.heads).chunk(3, 1)

    def attend(self, *qkv: Tensor, mask: Tensor | None = None, causal: bool = False) -> Tensor:
        query, key, value = qkv
        rate = self.rate if self.training else 0
        return join_heads(F.scaled_dot_product_attention(query, key, value, mask, rate, causal))


class TransformerEncoder(nn.Module):
    def __init__(self, options: Model) -> None:
        super().__init__()
        self.attention = nn.ModuleList(SelfAttention(options) for _ in range(options.layers))
        self.feed_forward = nn.ModuleList(FeedForward(options) for _ in range(options.layers))
        self.norm = nn.LayerNorm(options.width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """(B, N, d), (B, N) → (B, N, d). Padding takes part in no product."""
        rows = Rows(
            len(mask), mask.shape[1], None if mask.all() else mask.flatten().nonzero()[:, 0]
        )
        x = rows.collect(x)
        for attention, feed_forward in zip(self.attention, self.feed_forward, strict=True):
            assert isinstance(attention, SelfAttention)
            qkv = attention.split(rows.spread(attention.project(x)))
            read = attention.attend(*qkv, mask=mask[:, None, None])
            x = feed_forward(x + attention.output(rows.collect(read)))
        return rows.spread(self.norm(x))
