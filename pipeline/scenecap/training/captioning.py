"""Learning from captions: cross-entropy, then self-critical training."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenecap.data.cider import CiderD, Credit
from scenecap.data.text import END, SPECIAL, START, tokenize
from scenecap.models.batch import Captions, Images
from scenecap.models.captioner import Captioner
from scenecap.models.decoding import Trace, forbid, sample
from scenecap.models.saved import Speaker
from scenecap.settings import SelfCritical
from scenecap.training.inputs import Inputs, targets
from scenecap.training.trainer import Loss, Objective


class Captioned(NamedTuple):
    row: int
    captions: Sequence[str]


class Validation:
    """CIDEr-D, times 100, of the captions that the model would really write."""

    def __init__(self, speaker: Speaker, inputs: Inputs, images: Sequence[Captioned]) -> None:
        self.speaker, self.inputs, self.rows = speaker, inputs, [image.row for image in images]
        self.cider = CiderD([list(map(tokenize, image.captions)) for image in images])

    def __call__(self) -> float:
        words = self.speaker.vocabulary.words
        lines = self.inputs.write(self.speaker, self.rows)
        return 100 * float(self.cider.score([[words[i] for i in line] for line in lines]).mean())


class Supervised(Objective):
    model: Captioner
    divisible = True
    validation: Callable[[], float] | None = None

    def __init__(self, speaker: Speaker, inputs: Inputs, images: Sequence[Captioned]) -> None:
        super().__init__()
        self.model, self.speaker, self.inputs = speaker.model, speaker, inputs
        self.images, self.size = images, len(images)

    def read(self, examples: np.ndarray) -> Images:
        return self.inputs.images([self.images[index].row for index in examples], self.device)

    def validate(self) -> float | None:
        return self.validation() if self.validation else None


class CrossEntropy(Supervised):
    """EIVRN Eq. 10, averaged over words. An example is an image with all its captions."""

    def __init__(
        self,
        speaker: Speaker,
        inputs: Inputs,
        images: Sequence[Captioned],
        label_smoothing: float = 0,
    ) -> None:
        super().__init__(speaker, inputs, images)
        self.label_smoothing = label_smoothing
        vocabulary, length = speaker.vocabulary, speaker.max_length
        self.sentences = [
            [targets(vocabulary, text, length) for text in i.captions] for i in images
        ]
        # Starting from the words' frequencies saves the hundreds of steps it takes to learn them.
        words = np.concatenate([line for own in self.sentences for line in own])
        counts = np.bincount(words, minlength=len(vocabulary)) + 0.1
        self.model.output.bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))

    def load(self, examples: np.ndarray, rng: np.random.Generator) -> tuple[Images, Captions]:
        sentences = [self.sentences[index] for index in examples]
        return self.read(examples), Captions.of(sentences, self.device)

    def forward(self, batch: tuple[Images, Captions]) -> Loss:
        images, captions = batch
        logits = self.model(self.model.remember(images), captions)
        loss = F.cross_entropy(
            logits, captions.targets, reduction="sum", label_smoothing=self.label_smoothing
        )
        return Loss(loss, len(logits))


class Reward:
    """CIDEr-D with the end token as a word, or captions learn to stop at "with a". Document
    frequencies come from the labelled images."""

    def __init__(
        self, words: Sequence[str], images: Sequence[Captioned], credit: Credit | None = None
    ) -> None:
        self.words = words
        self.cider = CiderD(
            [[[*tokenize(text), SPECIAL[END]] for text in image.captions] for image in images],
            credit,
        )

    def __call__(self, sentences: list[list[int]], examples: np.ndarray) -> np.ndarray:
        """S sentences for each of `examples` (B, ...) in turn → rewards (B, S, ...)."""
        spelled = [[self.words[token] for token in line] for line in sentences]
        owners = examples.repeat(len(sentences) // len(examples), 0)
        return self.cider.score(spelled, owners).reshape(len(examples), -1, *examples.shape[1:])


def phrases(line: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Every four tokens in a row."""
    return zip([START, *line], line, line[1:], line[2:], strict=False)


class SelfCriticalLoss(Supervised):
    """EIVRN Eq. 11 by REINFORCE, against the greedy caption's reward or the other samples' mean."""

    def __init__(
        self,
        speaker: Speaker,
        inputs: Inputs,
        images: Sequence[Captioned],
        options: SelfCritical,
        reward: Callable[[list[list[int]], np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(speaker, inputs, images)
        self.options, self.reward = options, reward
        texts = (text for image in images if options.unseen_penalty for text in image.captions)
        lines = ([*speaker.vocabulary.encode(text), END] for text in texts)
        self.seen = {phrase for line in lines for phrase in phrases(line)}

    def load(self, examples: np.ndarray, rng: np.random.Generator) -> tuple[Images, np.ndarray]:
        return self.read(examples), examples

    def _write(self, images: Images) -> tuple[list[list[int]], Captions, Tensor]:
        """Each image's samples and then any greedy caption; the samples packed; their logits."""
        model, count, drawn = self.model, len(images.mask), self.options.samples
        # Dropout acts on the image alone, so words are scored under the policy that drew them.
        model.eval().encoders.train()
        memory, greedy = model.remember(images), self.options.baseline == "greedy"
        length, temperature = self.speaker.max_length, self.options.temperature
        write = partial(sample, model, memory, count, length, temperature=temperature)
        # A Transformer learns faster from a second pass, which takes all the words at once.
        trace = Trace() if model.options.decoder == "lstm" else None
        together = greedy and trace is None  # or greedy rows would take part in the backward pass
        lines = write(drawn, together, trace=trace)
        groups = [lines[start : start + drawn] for start in range(0, len(lines), drawn + together)]
        if greedy and not together:
            pairs = zip(groups, write(0, greedy), strict=True)
            lines = [line for own, best in pairs for line in (*own, best)]
        captions = Captions.of(groups, self.device)
        logits = model(memory, captions) if trace is None else trace.logits(model, captions)
        return lines, captions, logits

    def forward(self, batch: tuple[Images, np.ndarray]) -> Loss:
        images, examples = batch
        drawn, greedy = self.options.samples, self.options.baseline == "greedy"
        lines, captions, logits = self._write(images)
        rewards = self.reward(lines, examples)
        if self.seen:  # CIDEr alone pays for strings of likely words, as "a boy in a child"
            unseen = [sum(phrase not in self.seen for phrase in phrases(line)) for line in lines]
            rewards = rewards - self.options.unseen_penalty * np.reshape(unseen, rewards.shape)
        own = rewards[:, :drawn]
        baseline = rewards[:, drawn:] if greedy else (own.sum(1, keepdims=True) - own) / (drawn - 1)

        logits = forbid(logits, captions.counts[0]).div_(self.options.temperature)
        surprise = F.cross_entropy(logits, captions.targets, reduction="none")
        advantage = torch.from_numpy(own - baseline).to(surprise).flatten()[captions.slots]
        return Loss((advantage * surprise).sum(), len(surprise))
