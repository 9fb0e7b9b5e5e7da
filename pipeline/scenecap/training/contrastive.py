"""SGCL's pre-training: momentum contrast through the decoder, with no caption in sight."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scenecap.kernels import Dropout, Linear, linear
from scenecap.models.batch import Images
from scenecap.models.captioner import Captioner
from scenecap.models.decoding import Writer, largest
from scenecap.settings import Contrast
from scenecap.training import devices
from scenecap.training.augment import augment
from scenecap.training.inputs import Inputs
from scenecap.training.trainer import Loss, Objective

MAX_QUEUE_VALUES = 2**27
"""512 MB. Without the projector keys are vocabulary-sized, and the queue is shortened to fit."""


class Branch(nn.Module):
    """Standardised images → unit embeddings of the sentences that the captioner writes."""

    def __init__(self, captioner: Captioner, options: Contrast) -> None:
        super().__init__()
        self.captioner, self.length = captioner, options.length
        self.dropout = Dropout(options.dropout)
        words, size = captioner.sizes.words, options.projection
        self.size = size if options.projector else words
        layers = [Linear(words, size), nn.ReLU(), Linear(size, size)] if options.projector else []
        self.projector = nn.Sequential(*layers)

    def forward(self, images: Images) -> Tensor:
        """Eq. 7, 13, 14 and 17. The output layer is linear, so the mean of the logits is the
        logits of the mean state, and each step's logits need no gradient."""
        model, states = self.captioner, []
        writer = Writer(model, model.encode(images), len(images.mask), 1)
        for position in range(1, self.length + 1):
            states.append(self.dropout(writer.advance()[0]))
            if position < self.length:
                with torch.no_grad():
                    writer.words = largest(model.output(states[-1]), 1)[1][:, 0]
        return F.normalize(self.projector(model.output(torch.stack(states).mean(0))).float())


class MomentumContrast(Objective):
    queue: Tensor
    owners: Tensor
    written: Tensor

    def __init__(
        self, model: Captioner, options: Contrast, inputs: Inputs, rows: np.ndarray
    ) -> None:
        super().__init__()
        model.word_vectors.requires_grad_(not options.freeze_words)
        self.options, self.inputs, self.rows, self.size = options, inputs, rows, len(rows)
        self.query = Branch(model, options)
        self.key = copy.deepcopy(self.query).requires_grad_(False)
        length = min(options.queue, MAX_QUEUE_VALUES // self.query.size)
        self.register_buffer("queue", torch.zeros(length, self.query.size))
        self.register_buffer("owners", torch.full((length,), -1))
        self.register_buffer("written", torch.tensor(0))

    @property
    def model(self) -> nn.Module:  # type: ignore[override]
        return self.query.captioner

    def load(self, examples: np.ndarray, rng: np.random.Generator) -> tuple[Images, Tensor]:
        rows = self.rows[examples]
        return self.inputs.images(rows, self.device), torch.from_numpy(rows).to(self.device)

    def forward(self, batch: tuple[Images, Tensor]) -> Loss:
        """Eq. 15. The positive is column 0."""
        logits = self.similarities(*batch) / self.options.temperature
        return Loss(-logits.log_softmax(1)[:, 0].sum(), len(logits))

    def similarities(self, images: Images, ids: Tensor) -> Tensor:
        """Each query with its own key, then with the queue's keys of other images: (B, 1 + K)."""
        images = self.query.captioner.standardise(images)
        queries = self.query(augment(images, self.options))
        with torch.no_grad():
            for key, query in zip(self.key.parameters(), self.query.parameters(), strict=True):
                key.lerp_(query, 1 - self.options.momentum)  # Eq. 16
            keys = self.key(augment(images, self.options))
            self._enqueue(devices.gather(keys), devices.gather(ids))
        ignored = (self.owners == ids[:, None]) | (self.owners < 0)
        negatives = linear(queries, self.queue).float().masked_fill(ignored, -torch.inf)
        return torch.cat([(queries * keys).sum(1, keepdim=True), negatives], 1)

    def _enqueue(self, keys: Tensor, ids: Tensor) -> None:
        keys, ids = keys[: len(self.queue)], ids[: len(self.queue)]
        places = (self.written + torch.arange(len(keys), device=keys.device)) % len(self.queue)
        self.queue[places], self.owners[places] = keys, ids
        self.written += len(keys)
