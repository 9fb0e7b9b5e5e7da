"""CIDEr-D (Vedantam et al. 2015), equal to pycocoevalcap's, on arrays of hashed n-grams.

It lives here, not in `evaluation`, because training needs it for rewards and validation.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

Sentence = Sequence[Hashable]
Credit = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The share of its score that a matched n-gram earns, from how many images have it, and n."""
ORDERS, SIGMA = 4, 6.0
MIX, SPREAD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD1B54A32D192ED03)


class _Grams(NamedTuple):
    """One entry for each distinct n-gram of each sentence."""

    sentence: np.ndarray
    order: np.ndarray
    hash: np.ndarray
    repeats: np.ndarray


def _runs(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal values starts, and its length."""
    changes = np.ones(len(ordered), bool)
    changes[1:] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(changes)
    return starts, np.diff(starts, append=len(ordered))


def _find(table: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which keys the sorted table holds, and where. Sorted keys search much faster."""
    if not len(table):
        return np.zeros(0, int), np.zeros(0, int)
    order = keys.argsort()
    places = table.searchsorted(keys[order]).clip(max=len(table) - 1)
    held = table[places] == keys[order]
    return order[held], places[held]


class CiderD:
    """Prepares `references[image]` once; document frequencies come from them alone.

    `credit` departs from the standard metric, for rewards.
    """

    def __init__(
        self, references: Sequence[Sequence[Sentence]], credit: Credit | None = None
    ) -> None:
        self._ids: dict[Hashable, int] = defaultdict(count(1).__next__)
        self._counts = np.array([len(own) for own in references])
        self._unseen = np.log(len(references))
        grams, self._lengths = self._grams(list(chain.from_iterable(references)))
        images = np.arange(len(references), dtype=np.uint64).repeat(self._counts)
        keys = grams.hash + images[grams.sentence] * SPREAD
        order = keys.argsort()
        grams, keys = _Grams(*(column[order] for column in grams)), keys[order]
        self._starts, self._spans = _runs(keys)
        self._keys, self._sentences = keys[self._starts], grams.sentence
        self._hashes, where, documents = np.unique(
            grams.hash[self._starts], return_inverse=True, return_counts=True
        )
        self._idf = self._unseen - np.log(documents)
        self._weights = grams.repeats * self._idf[where].repeat(self._spans)
        self._units = self._weights / self._norms(grams, self._weights)
        if credit:
            self._units *= credit(documents[where].repeat(self._spans), grams.order + 1)

    def _grams(self, sentences: Sequence[Sentence]) -> tuple[_Grams, np.ndarray]:
        lengths = np.fromiter(map(len, sentences), int, len(sentences))
        words = np.fromiter(map(self._ids.__getitem__, chain.from_iterable(sentences)), np.uint64)
        owners = np.arange(len(sentences)).repeat(lengths)
        running, parts = np.zeros_like(words), []
        for order in range(ORDERS):
            running = (running[: len(words[order:])] + words[order:]) * MIX
            running ^= running >> np.uint64(29)
            inside = owners[order:] == owners[: len(running)]
            parts.append((owners[order:][inside], np.full(inside.sum(), order), running[inside]))
        sentence, orders, hashes = map(np.concatenate, zip(*parts, strict=True))
        keys = hashes + sentence.astype(np.uint64) * SPREAD
        ranked = keys.argsort()
        starts, repeats = _runs(keys[ranked])
        first = ranked[starts]
        grams = _Grams(sentence[first], orders[first], hashes[first], repeats)
        return grams, (lengths - 1).clip(0)  # pycocoevalcap measures length in bigrams

    @staticmethod
    def _norms(grams: _Grams, weights: np.ndarray) -> np.ndarray:
        """For each entry, the norm of its sentence's vector of that order."""
        groups = grams.sentence * ORDERS + grams.order
        return np.sqrt(np.bincount(groups, weights**2)).clip(1e-30)[groups]

    def score(self, candidates: Sequence[Sentence], images: np.ndarray | None = None) -> np.ndarray:
        """Each of C candidates against its image's references, from 0 to 10. By default candidate
        i belongs to image i. With `images` (C, K), each is scored against K images."""
        images = np.arange(len(candidates)) if images is None else images
        wanted = images.reshape(len(candidates), -1).astype(np.uint64)
        grams, lengths = self._grams(candidates)
        idf = np.full(len(grams.hash), self._unseen)
        known, places = _find(self._hashes, grams.hash)
        idf[known] = self._idf[places]
        weights = grams.repeats * idf

        keys = grams.hash[known, None] + wanted[grams.sentence[known]] * SPREAD
        shared, places = _find(self._keys, keys.ravel())
        spans = self._spans[places]
        entries, columns = np.divmod(shared.repeat(spans), wanted.shape[1])
        ours, firsts = known[entries], self._starts[places] - spans.cumsum() + spans
        theirs, owners = firsts.repeat(spans) + np.arange(len(ours)), grams.sentence[ours]
        gap = lengths[owners] - self._lengths[self._sentences[theirs]]
        overlap = np.minimum(weights[ours], self._weights[theirs]) * self._units[theirs]
        overlap *= np.exp(-(gap**2) / (2 * SIGMA**2)) / self._norms(grams, weights)[ours]
        totals = np.bincount(owners * wanted.shape[1] + columns, overlap, wanted.size)
        return 10 * totals.reshape(images.shape) / (ORDERS * self._counts[images])
