"""Words, and the vocabulary that numbers them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import regex

END, START, UNKNOWN = range(3)
SPECIAL = ("<end>", "<start>", "<unknown>")

# Chinese and Japanese put no spaces between words, so each character is one.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{UNSPACED}]+"
WORD = regex.compile(rf"(?V1){UNSPACED}|{LETTERS}(?:['-]{LETTERS})*|(?<= )'s\b")
GAP = regex.compile(rf"(?<={UNSPACED}) (?={UNSPACED})")


def tidy(caption: str) -> str:
    """One line of composed Unicode, without control characters."""
    if not caption.isprintable():
        caption = regex.sub(r"[\p{Cc}\p{Cs}\ufeff]", " ", caption)
    return unicodedata.normalize("NFC", " ".join(caption.split()))


def tokenize(caption: str) -> list[str]:
    return WORD.findall(caption.lower().replace("’", "'"))


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words)}

    @classmethod
    def count(cls, captions: Iterable[str], min_count: int) -> "Vocabulary":
        counts = Counter(word for caption in captions for word in tokenize(caption))
        return cls([*SPECIAL, *sorted(word for word in counts if counts[word] >= min_count)])

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, caption: str) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in tokenize(caption)]

    def decode(self, ids: Iterable[int]) -> str:
        return GAP.sub("", " ".join(self.words[index] for index in ids if index != END))
