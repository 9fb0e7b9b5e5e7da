"""The inputs that both sides of a comparison get."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scenecap.data.text import SPECIAL, Vocabulary
from scenecap.models.batch import Sizes
from scenecap.training.captioning import Captioned

Work = Callable[[], object]
COPIES, MAX_WORDS, STORED_IMAGES = 5, 16, 2000


@dataclass(frozen=True)
class Workload:
    folder: Path
    data: Path
    peer: Path | None
    batch: int
    regions: tuple[int, int]
    words: int
    piece: int
    """The other side's most images in one pass of a training step."""

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.words, 2048, 2048, 300, 512, 512, 51)

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary([*SPECIAL, *(f"w{index}" for index in range(len(SPECIAL), self.words))])

    def tokens(self) -> list[list[list[int]]]:
        """Five captions for each image. Like COCO's they have 8 words or more, 10.5 on average,
        and a few words make up most of them."""
        rng = np.random.default_rng(0)
        lengths = (7 + rng.geometric(1 / 3.6, (self.batch, COPIES))).clip(max=MAX_WORDS)
        ranks = self.words - len(SPECIAL)
        return [
            [(len(SPECIAL) + rng.zipf(1.3, n) % ranks).tolist() for n in own] for own in lengths
        ]

    def captioned(self) -> list[Captioned]:
        spell = self.vocabulary.decode
        return [Captioned(row, list(map(spell, own))) for row, own in enumerate(self.tokens())]

    def photographs(self) -> list[Path]:
        return sorted((self.data / "coco-tiny" / "val2017").iterdir())[:2]
