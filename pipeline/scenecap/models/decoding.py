"""Writing captions with any captioner: greedily, by sampling, or by beam search.

On a CPU, finished sentences leave the batch. On a GPU they stay, because finding them would make
the host wait at every word.
"""

import torch
from torch import Tensor

from scenecap.data.text import END, START, UNKNOWN
from scenecap.kernels import linear, step_lookup
from scenecap.models.batch import Captions, Rows
from scenecap.models.captioner import Captioner
from scenecap.models.readers import Memory


class Writer:
    """`copies` sentences for each image, advancing a word at a time."""

    def __init__(self, model: Captioner, memory: Memory, images: int, copies: int) -> None:
        self.model, self.memory, self.rows = model, memory, Rows(images, copies)
        self.state = model.decoder.start(memory, self.rows)
        self.look_up = step_lookup(model.word_vectors.weight)
        self.words = torch.full((images * copies,), START, device=model.output.weight.device)

    def advance(self) -> tuple[Tensor, Tensor]:
        """Read `words`; return hidden states (R, ·) and weights on the regions (B, S, N)."""
        words = self.model.embed(self.look_up(self.words))
        reading, self.state = self.model.decoder.step(self.memory, self.rows, words, self.state)
        return reading

    @torch.no_grad()
    def logits(self, hidden: Tensor, first: bool) -> Tensor:
        logits = self.model.logits(hidden).float()
        return forbid(logits, len(logits) if first else 0)

    def keep(self, parents: Tensor, words: Tensor, rows: Rows) -> None:
        self.state = [part.index_select(0, parents) for part in self.state]
        self.words, self.rows = words, rows


@torch.no_grad()  # a softmax gives these no gradient anyway
def forbid(logits: Tensor, first_words: int) -> Tensor:
    """No caption holds a marker or is empty. The first `first_words` rows begin a caption."""
    logits[:, START : UNKNOWN + 1] = -torch.inf
    logits[:first_words, END] = -torch.inf
    return logits


def largest(scores: Tensor, count: int, block: int = 128) -> tuple[Tensor, Tensor]:
    """`topk` over rows. On a CPU it is several times faster to find the best blocks first."""
    if not scores.is_cpu or scores.shape[1] < 4 * block * count:
        return scores.topk(count)
    whole = scores.shape[1] // block * block
    best = scores[:, :whole].unflatten(1, (-1, block)).amax(2).topk(count).indices
    tail = torch.arange(whole, scores.shape[1]).expand(len(scores), -1)
    columns = torch.cat([(best[..., None] * block + torch.arange(block)).flatten(1), tail], 1)
    values, chosen = scores.gather(1, columns).topk(count)
    return values, columns.gather(1, chosen)


def as_sentences(tokens: Tensor) -> list[list[int]]:
    """Rows of tokens, each cut after its end token, if it has one."""
    return [row[: row.index(END) + 1] if END in row else row for row in tokens.tolist()]


def _draw(logits: Tensor) -> Tensor:
    totals = logits.softmax(1).cumsum_(1)
    points = torch.rand_like(totals[:, :1]) * totals[:, -1:]
    return torch.searchsorted(totals, points, right=True)[:, 0].clamp_(max=totals.shape[1] - 1)


class Trace(list[tuple[Tensor, Tensor, Tensor]]):
    """At each word of `sample`: the live sentences' slots, their states with gradients, and their
    logits. It spares a second pass through the decoder to learn from the samples."""

    def logits(self, model: Captioner, captions: Captions) -> Tensor:
        """What `model(memory, captions)` gives for the sampled captions, markers aside."""
        slots, states, logits = zip(*self, strict=True)
        count = captions.images * captions.copies
        places = torch.cat([position * count + own for position, own in enumerate(slots)])
        rows = torch.searchsorted(places, captions.positions * count + captions.slots)
        hidden, output = torch.cat(states).index_select(0, rows), model.output
        return linear(hidden, output.weight, output.bias, lambda: torch.cat(logits)[rows])


def sample(
    model: Captioner,
    memory: Memory,
    images: int,
    length: int,
    drawn: int,
    greedy: bool = False,
    temperature: float = 1,
    trace: Trace | None = None,
) -> list[list[int]]:
    """For each image in turn, `drawn` samples and then, if asked for, the greedy caption."""
    copies = drawn + greedy
    writer = Writer(model, memory, images, copies)
    slots = torch.arange(images * copies, device=writer.words.device)
    tokens = slots.new_full((len(slots), length), END)
    with torch.set_grad_enabled(trace is not None):
        for position in range(length):
            logits = writer.logits(hidden := writer.advance()[0], first=position == 0)
            if trace is not None:
                trace.append((slots, hidden, logits))
            words = _draw(logits / temperature)
            if greedy:
                words = torch.where(slots % copies == drawn, largest(logits, 1)[1][:, 0], words)
            tokens[slots, position] = writer.words = words
            if words.is_cpu and len(going := (words != END).nonzero()[:, 0]) < len(words):
                if not len(going):
                    break
                slots = slots[going]
                writer.keep(going, words[going], Rows(images, copies, slots))
    return as_sentences(tokens)


@torch.no_grad()
def beam_search(
    model: Captioner, memory: Memory, images: int, length: int, width: int
) -> list[list[int]]:
    """Each image's likeliest caption of at most `length` tokens. Width 1 is greedy decoding."""
    writer = Writer(model, memory, images, 1)
    owners = torch.arange(images, device=writer.words.device)
    scores = torch.zeros(images, 1, device=owners.device)
    tokens = owners.new_full((images, 1, length), END)
    best, best_scores = tokens[:, 0].clone(), torch.full_like(scores[:, 0], -torch.inf)
    for position in range(length):
        logits = writer.logits(writer.advance()[0], first=position == 0)
        per_beam = min(width, logits.shape[1])
        gains, words = largest(logits.log_softmax(1), per_beam)
        candidates = (scores.view(-1, 1) + gains).view(len(owners), -1)
        each = torch.arange(len(owners), device=owners.device)[:, None]
        first_rows = each * scores.shape[1]
        scores, chosen = candidates.topk(min(width, candidates.shape[1]))
        parents, words = chosen // per_beam, words.view(len(owners), -1).gather(1, chosen)
        tokens = tokens[each, parents]
        tokens[:, :, position] = words

        ended = (words == END) | (position == length - 1)
        leading, leader = scores.masked_fill(~ended, -torch.inf).max(1)
        better = leading > best_scores[owners]
        best[owners] = torch.where(better[:, None], tokens[each[:, 0], leader], best[owners])
        best_scores[owners] = leading.maximum(best_scores[owners])
        scores = scores.masked_fill(ended, -torch.inf)

        parents = parents + first_rows
        if owners.is_cpu:
            # Scores only fall, so an image is done once no open beam beats its best caption.
            going = scores.amax(1) > best_scores[owners]
            if not going.any():
                break
            owners, scores, tokens, parents, words = (
                part[going] for part in (owners, scores, tokens, parents, words)
            )
        beams = scores.shape[1]
        slots = owners[:, None] * beams + torch.arange(beams, device=owners.device)
        rows = Rows(images, beams, slots.flatten() if len(owners) < images else None)
        writer.keep(parents.flatten(), words.flatten(), rows)
    return as_sentences(best)


@torch.no_grad()
def attention_along(model: Captioner, memory: Memory, sentences: list[list[int]]) -> Tensor:
    """The weights on the regions as each word of one sentence per image is chosen: (B, T, N)."""
    writer, weights = Writer(model, memory, len(sentences), 1), []
    for position in range(max(map(len, sentences))):
        weights.append(writer.advance()[1])
        words = [line[min(position, len(line) - 1)] for line in sentences]
        writer.words = writer.words.new_tensor(words)
    return torch.cat(weights, 1)
