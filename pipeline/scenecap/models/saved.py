"""A captioner with all it needs to write: its words, its search and the features it knows."""

from dataclasses import dataclass
from pathlib import Path

import torch

from scenecap.data.text import Vocabulary
from scenecap.errors import InputError, reading
from scenecap.files import read_record, write_record
from scenecap.kernels import default_device
from scenecap.models.batch import Images, Sizes
from scenecap.models.captioner import Captioner
from scenecap.models.decoding import beam_search
from scenecap.settings import Model
from scenecap.weights import load_strictly, read_weights


@dataclass
class Speaker:
    """`source` names the detector, backbone and relation model whose output it learned from."""

    model: Captioner
    vocabulary: Vocabulary
    max_length: int
    source: str
    beam_size: int = 3

    @torch.inference_mode()
    def write(self, images: Images) -> list[list[int]]:
        """In full precision on every device, so that a caption does not depend on its batch."""
        memory = self.model.remember(images)
        return beam_search(self.model, memory, len(images.mask), self.max_length, self.beam_size)

    def describe(self, folder: Path) -> None:
        """Write what `load` needs beside the trainer's weights."""
        write_record(
            folder / "captioner.json",
            model=vars(self.model.options),
            sizes=vars(self.model.sizes),
            max_length=self.max_length,
            source=self.source,
            beam_size=self.beam_size,
            words=self.vocabulary.words,
        )

    @classmethod
    def load(cls, folder: Path, source: str) -> "Speaker":
        record = read_record(folder / "captioner.json")
        with reading(folder / "captioner.json", "a captioner's description"):
            if record["source"] != source:
                raise InputError(
                    f"The model in {folder} learned from the features of {record['source']}, "
                    f"and cannot read those of {source}."
                )
            options = Model(**record["model"] | {"encoders": tuple(record["model"]["encoders"])})
            model = Captioner(options, Sizes(**record["sizes"]))
            load_strictly(model, read_weights(folder / "weights.safetensors"), folder)
            model.to(default_device()).eval()
            vocabulary = Vocabulary(record["words"])
            return cls(model, vocabulary, record["max_length"], source, record["beam_size"])
