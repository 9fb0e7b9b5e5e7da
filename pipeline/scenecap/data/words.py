"""The vocabulary stage: which words a model knows, and their GloVe vectors."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from scenecap.data.corpus import labelled, read_corpus
from scenecap.data.text import SPECIAL, Vocabulary
from scenecap.errors import InputError, reading
from scenecap.files import atomic, write_record
from scenecap.progress import progress


def read_glove(path: Path, words: list[str]) -> np.ndarray:
    """Vectors (V, size). A word that the file lacks gets a random one of the same spread."""
    wanted, found = set(words), dict[str, np.ndarray]()
    with reading(path, "in GloVe's text format"), path.open(encoding="utf-8-sig") as lines:
        for line in progress(lines, "GloVe"):
            # A header, as word2vec writes, names no word; 840B has words with spaces in them.
            word, *rest = line.split(maxsplit=1) or [""]
            if word in wanted and rest and " " in rest[0].strip() and rest[0][0] in "-0123456789":
                found.setdefault(word, np.array(rest[0].split(), np.float32))
        if not found:
            raise InputError(f"{path} has a vector for none of the vocabulary's words.")
        known = np.stack(list(found.values()))
    print(f"GloVe covers {len(found):,} of {len(words) - len(SPECIAL):,} words.")
    vectors = np.random.default_rng(0).normal(0, known.std(), (len(words), known.shape[1]))
    return np.stack([found.get(word, vectors[row]) for row, word in enumerate(words)], dtype="f4")


def build_vocabulary(
    out: Path,
    corpus: Path,
    glove: Path | None,
    min_count: int,
    subset: tuple[float, int] | None,
) -> None:
    """`subset` is a label percent and seed, to count words in that subset alone."""
    photos = read_corpus(corpus, "train")
    photos = labelled(photos, *subset) if subset else photos
    vocabulary = Vocabulary.count((text for photo in photos for text in photo.captions), min_count)
    if len(vocabulary) == len(SPECIAL):
        raise InputError(f"No word occurs {min_count} times in training. Lower words.min_count.")
    if glove:
        vectors = read_glove(glove, vocabulary.words)
        with atomic(out / "vectors.safetensors") as scratch:
            scratch.write_bytes(safetensors.numpy.save({"vectors": vectors}))
    write_record(out / "vocabulary.json", words=vocabulary.words)
