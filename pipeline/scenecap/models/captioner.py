"""One captioner, made of encoders, a reader and a decoder."""

from dataclasses import replace

from torch import Tensor, nn

from scenecap.kernels import Dropout, Linear
from scenecap.models.batch import Captions, Images, Sizes
from scenecap.models.decoders import Transformer, TwoLstms
from scenecap.models.encoders import ENCODERS
from scenecap.models.readers import Memory
from scenecap.models.standardise import Standardise
from scenecap.settings import Model


class Captioner(nn.Module):
    def __init__(self, options: Model, sizes: Sizes) -> None:
        super().__init__()
        self.options, self.sizes = options, sizes
        self.standardise = Standardise(sizes)
        encoders = [ENCODERS[name](options, sizes) for name in options.encoders]
        self.encoders = nn.ModuleList(encoders)
        decoder = TwoLstms if options.decoder == "lstm" else Transformer
        self.decoder = decoder(options, [encoder.size for encoder in encoders])
        size = self.decoder.word_size
        self.word_vectors = nn.Embedding(sizes.words, sizes.word_vector or size)
        self.word_map: nn.Module = nn.Identity()
        if sizes.word_vector:
            self.word_map = Linear(sizes.word_vector, size)
            nn.init.kaiming_normal_(self.word_map.weight)
        self.dropout = Dropout(
            options.dropout if options.decoder == "lstm" else options.layer_dropout
        )
        self.output = Linear(self.decoder.size, sizes.words)

    def remember(self, images: Images) -> Memory:
        """All that depends on the images alone."""
        return self.encode(self.standardise(images))

    def encode(self, images: Images) -> Memory:
        if images.graph and self.options.shuffle_edges:
            images = replace(images, graph=images.graph.rewired())
        return self.decoder.remember([encoder(images) for encoder in self.encoders])

    def embed(self, vectors: Tensor) -> Tensor:
        """Rows of `word_vectors` → the decoder's input."""
        return self.dropout(self.word_map(vectors))

    def logits(self, hidden: Tensor) -> Tensor:
        """SGCL Eq. 13."""
        return self.output(self.dropout(hidden))

    def forward(self, memory: Memory, captions: Captions) -> Tensor:
        """Logits (P, V) for each of the captions' packed tokens, given those before it."""
        words = self.embed(self.word_vectors(captions.inputs))
        return self.logits(self.decoder(memory, captions, words))
