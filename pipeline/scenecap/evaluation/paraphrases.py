"""METEOR's paraphrase table, cut down to what can match.

The table has five million entries of three lines: a probability, a phrase and its paraphrase.
Loading it whole takes Java five seconds. An entry with a word that no caption has never matches.
"""

import gzip
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


def read_table(path: Path) -> pa.Array:
    """Its lines."""
    lines = csv.read_csv(
        path,
        csv.ReadOptions(column_names=["line"]),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types={"line": pa.string()}),
    )
    return lines["line"].combine_chunks()


def _made_of(phrases: pa.Array, words: pa.Array) -> np.ndarray:
    distinct = phrases.dictionary_encode()
    split = pc.split_pattern(distinct.dictionary, " ")
    known = np.asarray(pc.is_in(split.values, words))
    return np.logical_and.reduceat(known, np.asarray(split.offsets)[:-1])[distinct.indices]


def write_usable(out: Path, lines: pa.Array, words: Iterable[str]) -> None:
    """The entries that hold only `words`, in their order."""
    starts, known = np.arange(0, len(lines), 3), pa.array(words, pa.string())
    for offset in (1, 2):
        starts = starts[_made_of(lines.take(starts + offset), known)]
    kept = lines.take((starts[:, None] + np.arange(3)).ravel())
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(kept)], kept), "\n")[0]
    out.write_bytes(gzip.compress(text.as_buffer(), 0))
