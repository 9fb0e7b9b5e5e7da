"""The fast models against the papers' equations."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._pytree import tree_map

from scenecap import kernels
from scenecap.data.text import END, SPECIAL, START, UNKNOWN
from scenecap.models import decoding
from scenecap.models.batch import Captions, Images, Rows
from scenecap.models.decoding import Trace, Writer, beam_search, forbid, largest, sample
from scenecap.models.layers import grouped_softmax
from tests import made, reference

CPU = torch.device("cpu")
every_model = pytest.mark.parametrize("name", made.PARTS)


@pytest.fixture(params=["torch", "onednn"])
def each_kernel(request, monkeypatch):
    monkeypatch.setattr(kernels, "MIN_WEIGHTS", 1 if request.param == "onednn" else 2**40)


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: w.grad for name, w in model.named_parameters() if w.grad is not None}


def sharpen(model, factor=3):
    """Fresh weights give nearly even attention and words, which would hide mistakes."""
    with torch.no_grad():
        for weight in model.parameters():
            weight.mul_(factor if weight.dim() > 1 else 1)
    return model


def test_fast_decoder_matches_the_equations_in_outputs_and_gradients(each_kernel):
    model, images, sentences = sharpen(made.captioner("sgcl")), made.images(), made.sentences(4, 3)
    captions = Captions.of(sentences, CPU)
    logits = model(model.remember(images), captions)
    words = torch.zeros(12, len(captions.counts), dtype=torch.long)
    words[captions.slots, captions.positions] = captions.targets
    literal = reference.sgcl_logits(
        model, model.standardise(images), words.shape[1], words, copies=3
    )
    assert_close(logits, literal[captions.slots, captions.positions], atol=1e-4, rtol=1e-4)
    fast = gradients(model, F.cross_entropy(logits, captions.targets))
    assert fast.keys() == dict(model.named_parameters()).keys()
    slow = gradients(model, reference.sgcl_cross_entropy(model, images, sentences))
    assert_close(fast, slow, atol=1e-5, rtol=1e-3)


def test_packed_weights_follow_changes(each_kernel):
    layer, x = kernels.Linear(8, 6), torch.randn(3, 8)
    with torch.no_grad():
        layer(x)
        layer.weight.add_(1)
        assert_close(layer(x), reference.linear(layer, x))


def test_dropout_keeps_its_rate_and_the_mean():
    dropped = kernels.dropout(torch.ones(999, 201), 0.3)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert (dropped.flatten()[3::4] == 0).float().mean() == pytest.approx(0.3, abs=0.01)


def test_context_changes_the_graph_attention_weights():
    model = sharpen(made.captioner("sgcl"))
    memory, reader = model.remember(made.images([(4, 6)]))[1], model.decoder.reader
    first, second = reader.message_weights(memory, Rows(1, 2), torch.randn(2, 32))[0]
    assert (first - second).abs().max() > 0.05


def test_a_node_without_neighbours_keeps_its_feature():
    model, images = made.captioner("sgcl"), made.images([(1, 0)])
    regions, graph = (encoder(images) for encoder in model.encoders)
    reader = model.decoder.reader
    read, _ = reader(reader.remember(regions, graph), Rows(1, 1), torch.randn(1, 16))
    assert_close(read[:, 16:], graph.values[:, 0])


def test_gated_gcn_matches_its_equations():
    encoder, images = sharpen(made.captioner("eivrn-lstm").encoders[0]), made.images()
    graph, fast = images.graph, encoder(images).values[images.mask]
    edges = torch.cat([graph.ends, graph.predicates[..., None]], -1)
    literal = torch.cat(
        [
            reference.gated_gcn(
                encoder, images.features[i, mask], edges[i, graph.edge_mask[i]].tolist()
            )
            for i, mask in enumerate(images.mask)
        ]
    )
    assert_close(fast, literal)
    assert_close(
        gradients(encoder, fast.sum()), gradients(encoder, literal.sum()), atol=1e-4, rtol=1e-4
    )


def test_dynamic_mixture_attention_matches_its_equations():
    model, images, hidden = sharpen(made.captioner("eivrn-lstm")), made.images(), torch.randn(4, 16)
    explicit, implicit = (encoder(images) for encoder in model.encoders)
    reader = model.decoder.reader
    fast, _ = reader(reader.remember(explicit, implicit), Rows(4, 1), hidden)
    assert_close(
        fast,
        reference.dynamic_mixture(reader, explicit.values, implicit.values, images.mask, hidden),
    )


@every_model
@torch.no_grad()
def test_cached_steps_match_whole_captions(name, each_kernel):
    model, captions = sharpen(made.captioner(name), 2), Captions.of(made.sentences(4, 2), CPU)
    memory = model.remember(made.images())
    whole, writer = model(memory, captions), Writer(model, memory, 4, 2)
    for position in range(len(captions.counts)):
        here = captions.positions == position
        assert_close(
            model.logits(writer.advance()[0])[captions.slots[here]],
            whole[here],
            atol=1e-4,
            rtol=1e-4,
        )
        writer.words = writer.words.index_put([captions.slots[here]], captions.targets[here])


@every_model
@torch.no_grad()
def test_neither_the_batch_nor_its_padding_changes_a_caption(name):
    model, stored, sentences = sharpen(made.captioner(name)), made.stored(), made.sentences(4, 1)
    together = Images.of(stored, CPU)
    together.features[~together.mask] = together.graph.nodes[~together.mask] = torch.randn(1) * 9
    together.features[~together.mask] *= torch.randn(made.SIZES.features)
    together.graph.edges[~together.graph.edge_mask] = torch.randn(made.SIZES.edges)
    memory, captions = model.remember(together), Captions.of(sentences, CPU)
    logits, written = model(memory, captions), beam_search(model, memory, 4, 8, 3)
    for index in range(4):
        alone = model.remember(Images.of({k: v[index, None] for k, v in stored.items()}, CPU))
        own = model(alone, Captions.of([sentences[index]], CPU))
        assert_close(own, logits[captions.slots == index], atol=1e-4, rtol=1e-4)
        assert beam_search(model, alone, 1, 8, 3) == [written[index]]


@every_model
def test_every_model_trains_in_mixed_precision(name, monkeypatch):
    monkeypatch.setattr(kernels, "ONEDNN", False)
    model, captions = made.captioner(name), Captions.of(made.sentences(4, 2), CPU)

    def loss():
        return F.cross_entropy(model(model.remember(made.images()), captions), captions.targets)

    full = gradients(model, loss())
    with torch.autocast("cpu", torch.bfloat16):
        reduced = loss()
    assert_close(gradients(model, reduced), full, atol=0.02, rtol=0.1)


@every_model
def test_the_branches_for_a_gpu_give_the_same_gradients_and_captions(name, monkeypatch):
    model, captions = sharpen(made.captioner(name), 2), Captions.of(made.sentences(4, 2), CPU)
    model.output.bias.data[END] += 1.5  # so that captions end at different words

    def results():
        memory = model.remember(made.images())
        loss = F.cross_entropy(model(memory, captions), captions.targets)
        written = beam_search(model, memory, 4, 8, 3), sample(model, memory, 4, 8, 0, greedy=True)
        return gradients(model, loss), written

    on_cpu = results()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    assert_close(results(), on_cpu, atol=1e-5, rtol=1e-4)


@every_model
def test_no_word_loop_reads_a_value_back_from_its_device(name, monkeypatch):
    """Tensors on the meta device hold no values, so reading one raises."""
    model, meta = made.captioner(name), torch.device("meta")
    with torch.no_grad():
        memory = tree_map(lambda tensor: tensor.to(meta), model.remember(made.images()))
    model.to(meta)
    monkeypatch.setattr(decoding, "as_sentences", lambda tokens: tokens.shape)
    assert beam_search(model, memory, 4, 3, 3) == (4, 3)
    assert sample(model, memory, 4, 3, 2, greedy=True) == (12, 3)
    captions = Captions.of(made.sentences(4, 2), meta)
    assert model(memory, captions).shape == (sum(captions.counts), made.SIZES.words)


def test_a_grouped_softmax_survives_scores_far_apart():
    scores, groups = torch.tensor([[-900.0, 900, -901, 0]]), torch.tensor([[2, 0, 2, 0]])
    first = torch.tensor(1.0).sigmoid().item()
    assert_close(grouped_softmax(scores, groups, 4), torch.tensor([[first, 1, 1 - first, 0]]))


@pytest.mark.parametrize("name", ["sgcl", "transformer"])
@pytest.mark.parametrize("seed", range(4))
@torch.no_grad()
def test_a_wide_beam_finds_what_exhaustive_search_finds(name, seed):
    model = sharpen(made.captioner(name, replace(made.SIZES, words=6), seed), 4)
    model.output.bias[END] -= seed
    memory, words = model.remember(made.images()), range(len(SPECIAL), 6)
    lines = [
        [*line, END] for length in (1, 2, 3) for line in itertools.product(words, repeat=length)
    ]
    lines += map(list, itertools.product(words, repeat=4))
    captions = Captions.of([lines] * 4, CPU)
    losses = F.cross_entropy(
        forbid(model(memory, captions), captions.counts[0]), captions.targets, reduction="none"
    )
    totals = torch.zeros(4 * len(lines)).index_add(0, captions.slots, losses).view(4, -1)
    assert beam_search(model, memory, 4, 4, width=200) == [lines[i] for i in totals.argmin(1)]


@torch.no_grad()
def test_samples_follow_the_model_and_greedy_is_a_beam_of_one():
    model = sharpen(made.captioner("updown"), 4)
    memory = model.remember(made.images([(3, 0)]))
    *drawn, greedy = sample(model, memory, 1, 6, 4000, greedy=True)
    assert [greedy] == beam_search(model, memory, 1, 6, 1)
    assert [greedy] * 9 == sample(model, memory, 1, 6, 9, temperature=1e-4)
    assert not {START, UNKNOWN} & {token for line in drawn for token in line}
    shares = np.bincount([line[0] for line in drawn], minlength=made.SIZES.words) / 4000
    writer = Writer(model, memory, 1, 1)
    chances = writer.logits(writer.advance()[0], first=True).softmax(1)
    assert shares == pytest.approx(chances[0].numpy(), abs=0.025)


@pytest.mark.parametrize("name", ["updown", "sgcl", "eivrn-lstm"])
@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_trace_of_sampling_equals_a_second_pass(name, on_cpu, each_kernel, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu, raising=False)
    model, trace = sharpen(made.captioner(name), 2), Trace()
    model.output.bias.data[END] += 1.5
    lines = sample(model, model.remember(made.images()), 4, 6, 3, temperature=0.7, trace=trace)
    captions = Captions.of([lines[start : start + 3] for start in range(0, 12, 3)], CPU)
    assert len(set(captions.counts)) > 2

    def results(logits):
        logits = forbid(logits, captions.counts[0])
        return logits, gradients(model, F.cross_entropy(logits, captions.targets))

    traced = results(trace.logits(model, captions))
    again = results(model(model.remember(made.images()), captions))
    assert_close(traced, again, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("width", [1536, 2001, 9487])
def test_largest_is_topk(width):
    scores = torch.randn(40, width)
    scores[0, -1] = scores[1, :3] = torch.tensor(9.0)
    scores[1, :3] += torch.arange(3)
    assert_close(largest(scores, 3), tuple(scores.topk(3)))


def test_shuffled_edges_join_other_real_nodes():
    graph = made.images([(9, 20), (2, 1)]).graph
    ends = graph.rewired().ends
    assert (ends[0] != graph.ends[0]).any(1).float().mean() > 0.8
    assert (ends[..., 0] != ends[..., 1])[graph.edge_mask].all() and ends[1].max() == 1
