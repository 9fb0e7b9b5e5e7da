"""The stored regions and graphs of a corpus, as batches for a captioner."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from scenecap.data.text import END, Vocabulary
from scenecap.models.batch import Images, Sizes
from scenecap.models.saved import Speaker
from scenecap.store import Store

WRITING_BATCH = 128
REGION_KEYS = ("count", "features", "boxes", "whole")
GRAPH_KEYS = ("edge_count", "nodes", "edges", "ends", "predicates")


class Inputs:
    def __init__(self, regions: Path, graphs: Path | None = None) -> None:
        self.regions, self.graphs = Store(regions), Store(graphs) if graphs else None
        stores = filter(None, (self.regions, self.graphs))
        self.source = "+".join(filter(None, (store.record["source"] for store in stores)))
        counts = self.regions.read(range(len(self.regions.names)), "count")["count"]
        self.rows = {name: row for row, name in enumerate(self.regions.names) if counts[row]}
        """The row of each photograph that could be read."""

    def sizes(self, words: int = 0, word_vector: int = 0) -> Sizes:
        features, whole = (self.regions.columns[key].shape[-1] for key in ("features", "whole"))
        if not self.graphs:
            return Sizes(words, features, whole, word_vector)
        nodes, edges = (self.graphs.columns[key].shape[-1] for key in ("nodes", "edges"))
        predicates = len(self.graphs.record["predicates"])
        return Sizes(words, features, whole, word_vector, nodes, edges, predicates)

    def images(self, rows: Sequence[int] | np.ndarray, device: torch.device) -> Images:
        stored = self.regions.read(rows, *REGION_KEYS)
        return Images.of(
            stored | (self.graphs.read(rows, *GRAPH_KEYS) if self.graphs else {}), device
        )

    def specimen(self, rows: np.ndarray) -> Images:
        """Up to a thousand of the rows, evenly spaced, to take statistics from."""
        return self.images(rows[:: len(rows) // 1000 + 1], torch.device("cpu"))

    def write(self, speaker: Speaker, rows: Sequence[int]) -> Iterator[list[int]]:
        """Each row's caption, without its end token."""
        device = speaker.model.output.weight.device
        for start in range(0, len(rows), WRITING_BATCH):
            for line in speaker.write(self.images(rows[start : start + WRITING_BATCH], device)):
                yield [token for token in line if token != END]


def targets(vocabulary: Vocabulary, caption: str, max_length: int) -> list[int]:
    """A caption that is cut short gets no end token, or the model would learn to stop anywhere."""
    return [*vocabulary.encode(caption), END][:max_length]
