"""The trainer and its objectives."""

import os
import subprocess
import sys
from dataclasses import replace
from operator import truediv

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from scenecap import kernels, settings
from scenecap.data.text import END, SPECIAL, Vocabulary
from scenecap.errors import InputError
from scenecap.files import read_record
from scenecap.models.decoding import sample
from scenecap.models.saved import Speaker
from scenecap.training import devices, stages, trainer
from scenecap.training.augment import augment
from scenecap.training.captioning import Captioned, CrossEntropy, Reward, SelfCriticalLoss, phrases
from scenecap.training.contrastive import MomentumContrast
from scenecap.training.inputs import Inputs, targets
from scenecap.training.masked import MaskedRegions, mask_regions
from scenecap.training.neighbours import BorrowedReward
from scenecap.training.trainer import Trainer
from scenecap.weights import read_weights
from tests import made, reference
from tests.conftest import ROOT
from tests.test_models import gradients, sharpen

COUNT = 24
WORDS = Vocabulary([*SPECIAL, *(f"w{index}" for index in range(3, made.SIZES.words))])
CAPTIONED = [
    Captioned(r, list(map(WORDS.decode, own))) for r, own in enumerate(made.sentences(COUNT, 2))
]
CONTRAST = settings.Contrast(projection=8, length=4, queue=16)
NO_NOISE = dict.fromkeys(("drop_nodes", "drop_edges", "mask_attributes", "mask_objects"), False)
NO_NOISE["dropout"] = 0
SCHEDULE = settings.Schedule(epochs=8, batch_size=7, learning_rate=0.01, rounds=4, average=0.9)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return made.write_stores(tmp_path_factory.mktemp("stores"), COUNT)


def objective(kind, stores, noisy=True, name="sgcl"):
    inputs, rows = Inputs(*stores), np.arange(COUNT)
    model = made.captioner("eivrn-lstm" if kind == "masked" else name, dropout=0.2 * noisy)
    speaker = Speaker(model, WORDS, 8, inputs.source)
    if kind == "contrast":
        return MomentumContrast(
            model, CONTRAST if noisy else replace(CONTRAST, **NO_NOISE), inputs, rows
        )
    if kind == "masked":
        return MaskedRegions(model.encoders[1], settings.Masked(), inputs, rows)
    if kind == "cross-entropy":
        return CrossEntropy(speaker, inputs, CAPTIONED)
    options = settings.SelfCritical(baseline=kind)
    return SelfCriticalLoss(speaker, inputs, CAPTIONED, options, Reward(WORDS.words, CAPTIONED))


@pytest.mark.parametrize("projector", [True, False])
def test_contrast_matches_its_equations_in_loss_and_gradients(stores, projector):
    def run(loss):
        options = replace(CONTRAST, dropout=0, projector=projector)
        own = MomentumContrast(
            sharpen(made.captioner("sgcl")), options, Inputs(*stores), np.arange(COUNT)
        )
        loss(own, own.load(np.arange(5), None))  # so that the queue holds earlier keys
        value = loss(own, own.load(np.arange(3, 9), None))
        return value, gradients(own, value)

    fast, literal = (
        run(lambda own, batch: truediv(*own(batch))),
        run(lambda own, batch: reference.info_nce(own, *batch)),
    )
    assert_close(fast, literal, atol=1e-3, rtol=1e-3)
    assert "query.captioner.word_vectors.weight" not in fast[1]


@pytest.mark.parametrize("kind", ["contrast", "masked", "cross-entropy", "greedy"])
@pytest.mark.parametrize("name", ["sgcl", "eivrn-transformer"])
def test_mixed_precision_leaves_no_weight_untrained(kind, name, stores, monkeypatch):
    def trained(bfloat16):
        monkeypatch.setattr(kernels, "has_bfloat16", lambda _: bfloat16)
        own = Trainer(objective(kind, stores, name=name), SCHEDULE, 0)
        own.update(own.load(0))
        return [bool(moments["step"]) for moments in own.optimiser.state]

    assert trained(bfloat16=True) == trained(bfloat16=False)


def test_each_query_meets_its_own_key_and_never_its_earlier_ones(stores):
    own = objective("contrast", stores, noisy=False)
    sharpen(own.query, 5), sharpen(own.key, 5)
    own.similarities(*own.load(np.array([2, 9]), None))
    similarities = own.similarities(*own.load(np.array([7, 2, 5]), None)).detach()
    assert_close(similarities[:, 0], torch.ones(3))
    assert similarities[:, 1:].max() < 0.999
    assert similarities[:, 1:6].isinf().nonzero().tolist() == [[0, 2], [1, 0], [1, 3], [2, 4]]


def test_shuffling_captions_among_images_leaves_pretraining_identical(stores, tmp_path):
    from scenecap.data.corpus import build_corpus
    from scenecap.data.words import build_vocabulary

    def weights(shift):
        out = tmp_path / str(shift)
        out.mkdir()
        lines = [f"{r}.jpg,{CAPTIONED[(r + shift) % 20].captions[0]},train" for r in range(20)]
        lines += [f"{r}.jpg,held out,{'val' if r % 2 else 'test'}" for r in range(20, COUNT)]
        (out / "captions.csv").write_text("\n".join(["image,caption,split", *lines]))
        build_corpus(out, [out / "captions.csv"], [], {}, 0)
        build_vocabulary(out, out, None, 1, None)
        assert "held" not in read_record(out / "vocabulary.json")["words"]
        options = replace(CONTRAST, training=replace(SCHEDULE, epochs=2))
        stages.pretrain(out, out, *stores, out, None, made.captioner("sgcl").options, options, 0)
        return read_weights(out / "weights.safetensors")

    assert_close(weights(0), weights(7), rtol=0, atol=0)


def test_augmentations_keep_their_rates_and_never_empty_an_image():
    images = made.images([(30, 60)] * 150 + [(1, 0)] * 50)
    full, off = slice(0, 150), replace(CONTRAST, **NO_NOISE)

    def share(kept):
        return pytest.approx(kept[full].float().mean().item(), abs=0.02)

    nodes = augment(images, replace(off, drop_nodes=True)).graph
    assert (share(nodes.node_mask), share(nodes.edge_mask)) == (0.85, 0.85**2)
    assert share(augment(images, replace(off, drop_edges=True)).graph.edge_mask) == 0.85
    masked = augment(images, replace(off, mask_attributes=True)).graph
    assert (share(masked.nodes.any(2)), share(masked.edges.any(2))) == (0.8, 0.8)
    features = augment(images, replace(off, mask_objects=True)).features
    assert share(features.any(2)) == 0.8
    assert nodes.node_mask.any(1).all() and features.any(2).any(1).all()
    assert images.graph.node_mask[full].all() and images.features[full].any(2).all()


def test_masked_region_modeling_follows_80_10_10():
    images = made.images([(50, 0)] * 1000 + [(1, 0)])
    features, chosen = mask_regions(images, torch.full_like(images.features, -1))
    assert chosen.float().mean() == pytest.approx(0.1, abs=0.005)
    assert not chosen[-1, 1:].any() and torch.equal(features[~chosen], images.features[~chosen])
    fates = (features == 0).all(2), (features == -1).all(2), (features == images.features).all(2)
    assert [fate[chosen].float().mean() for fate in fates] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.02
    )


@pytest.mark.parametrize("kind", ["contrast", "masked", "cross-entropy", "greedy"])
def test_resumed_training_equals_unbroken_training(kind, stores, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(kernels, "MIN_WEIGHTS", 1)
    Trainer(objective(kind, stores), SCHEDULE, 3).fit(tmp_path / "unbroken")
    broken = Trainer(objective(kind, stores), SCHEDULE, 3)
    update = broken.update
    broken.update = lambda batch: update(batch) if broken.position.step < 11 else sys.exit()
    with pytest.raises(SystemExit):
        broken.fit(tmp_path / "resumed")
    resumed = Trainer(objective(kind, stores), SCHEDULE, 3)
    update, steps = resumed.update, []
    resumed.update = lambda batch: (steps.append(1), update(batch))[1]
    resumed.fit(tmp_path / "resumed")
    assert len(steps) == 24 - 10
    first, second = (tmp_path / name for name in ("unbroken", "resumed"))
    assert_close(
        *(read_weights(run / "weights.safetensors") for run in (first, second)), rtol=0, atol=0
    )
    assert (
        read_record(first / "history.json")["rounds"]
        == read_record(second / "history.json")["rounds"]
    )


@pytest.mark.parametrize(("capacity", "pieces"), [(7, 1), (3, 3)])
@pytest.mark.parametrize("clip", [0.05, 50])
def test_a_step_in_any_pieces_is_adamw_on_the_whole_batch(
    clip, capacity, pieces, stores, monkeypatch
):
    monkeypatch.setattr(kernels, "MIN_WEIGHTS", 1)
    schedule = replace(SCHEDULE, clip=clip, decay=1, weight_decay=0.5)
    ours = Trainer(objective("cross-entropy", stores, False), schedule, 0)
    whole = [ours.load(step)[0] for step in range(4)]
    monkeypatch.setattr(devices, "capacity", lambda _: capacity)
    assert len(ours.load(0)) == pieces
    measured = [ours.update(ours.load(step)) for step in range(4)]
    monkeypatch.setattr(kernels, "ONEDNN", False)
    plain = objective("cross-entropy", stores, False)
    adam = torch.optim.AdamW(plain.parameters(), schedule.learning_rate, weight_decay=0.5)
    for batch, loss_and_norm in zip(whole, measured, strict=True):
        gradients(plain, loss := truediv(*plain(batch)))
        norm = torch.nn.utils.clip_grad_norm_(plain.parameters(), clip)
        assert_close(loss_and_norm, torch.stack([loss, norm]), atol=1e-4, rtol=1e-4)
        adam.step()
    assert_close(ours.objective.state_dict(), plain.state_dict(), atol=5e-4, rtol=0)


@pytest.mark.parametrize(("selects", "kept"), [(True, 2), (False, 4)])
def test_the_best_round_on_validation_is_kept_if_it_selects(selects, kept, stores, tmp_path):
    own, scores, seen = objective("cross-entropy", stores), iter([0, 5, 9, 7, 9]), []
    own.validation = lambda: (seen.append(own.model.output.weight.clone()), next(scores))[1]
    own.selects = selects
    Trainer(own, SCHEDULE, 0).fit(tmp_path)
    assert torch.equal(read_weights(tmp_path / "weights.safetensors")["output.weight"], seen[kept])
    assert torch.equal(own.model.output.weight, seen[kept]) and not torch.equal(seen[2], seen[4])


def test_a_loss_that_turns_nan_stops_training_with_its_cause(stores, tmp_path):
    with pytest.raises(InputError, match="lower learning_rate"):
        Trainer(objective("cross-entropy", stores), replace(SCHEDULE, learning_rate=1e30), 0).fit(
            tmp_path
        )
    assert not list(tmp_path.glob("*.safetensors"))


@pytest.mark.parametrize("baseline", ["greedy", "mean"])
@pytest.mark.parametrize("name", ["sgcl", "transformer"])
def test_self_critical_training_raises_the_reward(name, baseline, stores, tmp_path):
    own = objective(baseline, stores, name=name)
    own.reward = lambda lines, examples: np.array([line.count(7) for line in lines], float).reshape(
        len(examples), -1
    )
    Trainer(own, replace(SCHEDULE, epochs=20, learning_rate=0.03), 0).fit(tmp_path)
    assert all(line.count(7) >= 6 for line in own.inputs.write(own.speaker, range(5)))


def test_the_penalty_drives_out_phrases_that_no_caption_has(stores, tmp_path):
    def seen_share(penalty):
        model, inputs = made.captioner("updown"), Inputs(stores[0])
        images = [Captioned(row, ["w3 w4 w5 w6"]) for row in range(COUNT)]
        speaker = Speaker(model, WORDS, 6, "")
        options = settings.SelfCritical(unseen_penalty=penalty)
        own = SelfCriticalLoss(
            speaker, inputs, images, options, lambda _, at: np.zeros((len(at), 5))
        )
        Trainer(own, replace(SCHEDULE, epochs=15, learning_rate=0.03), 0).fit(
            tmp_path / str(penalty)
        )
        lines = sample(model, model.remember(own.read(np.arange(COUNT))), COUNT, 6, 5)
        return np.mean([own.seen.issuperset(phrases(line)) for line in lines])

    assert seen_share(0) < 0.3 and seen_share(1) > 0.7


def test_the_reward_counts_where_a_caption_ends():
    words = Vocabulary([*SPECIAL, "a", "dog", "with", "ball", "cat"])
    reward = Reward(words.words, [Captioned(0, ["a dog with a ball"]), Captioned(1, ["cat"])])
    whole, unended = reward([[3, 4, 5, 3, 6, END], [3, 4, 5, 3, 6]], np.array([0]))[0]
    assert whole == pytest.approx(10) and unended < 9
    assert targets(words, "a dog with a ball", 4) == [3, 4, 5, 3]


def test_an_uncaptioned_photograph_borrows_from_the_one_it_resembles():
    words = Vocabulary([*SPECIAL, "dog", "cat"])
    captioned = [Captioned(0, ["dog"]), Captioned(1, ["cat"])]
    looks = torch.tensor([[1.0, 0], [0, 1], [0.96, 0.28], [0, 1]])
    borrowed = BorrowedReward(words.words, captioned, looks, 8)
    assert borrowed([[3, END], [4, END]] * 2, np.array([2, 3])).argmax(1).tolist() == [0, 1]
    # One image has "dog" and "dog <end>", so they earn 0.3 and 0.3 · 0.75 of their 2.5 points.
    assert borrowed.reward([[3, END]], np.array([0])).item() == pytest.approx(2.5 * 0.3 * 1.75)


def test_a_model_refuses_features_of_another_detector(tmp_path):
    Speaker(made.captioner("updown"), WORDS, 8, "detr-1").describe(tmp_path)
    with pytest.raises(InputError, match=r"detr-1.*faster-rcnn-2"):
        Speaker.load(tmp_path, "faster-rcnn-2")


def train_both(stores, out):
    for kind in ("contrast", "cross-entropy"):
        Trainer(
            objective(kind, stores, noisy=False), replace(SCHEDULE, epochs=2, learning_rate=1e-3), 0
        ).fit(out / kind)


def test_two_processes_match_one_on_the_same_global_batch(stores, tmp_path):
    train_both(stores, tmp_path / "one")
    # The devices' shares of 4 and 3 images go in two pieces and in one.
    code = "import sys, pathlib, tests.test_training as t; t.devices.capacity = lambda _: 3\n"
    code += "*stores, out = map(pathlib.Path, sys.argv[1:]); t.train_both(stores, out)"
    launch = [
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    command = [sys.executable, "-m", *launch, "--no-python", sys.executable, "-c", code]
    subprocess.run(
        [*command, *stores, tmp_path / "two"],
        cwd=ROOT,
        check=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    for kind in ("contrast", "cross-entropy"):
        runs = [tmp_path / name / kind for name in ("one", "two")]
        assert_close(
            *(read_weights(run / "weights.safetensors") for run in runs), atol=2e-4, rtol=0
        )
        one, two = (
            [e["loss"] for e in read_record(run / "history.json")["rounds"][1:]] for run in runs
        )
        assert one == pytest.approx(two, rel=1e-4)


def test_a_step_of_the_optimiser_does_not_import_torchs_compiler():
    code = """
import sys, torch
from scenecap.training.trainer import Adam, Schedule
weight = torch.ones(3, requires_grad=True)
weight.sum().backward()
Adam([weight], Schedule()).step(0.1, 1)
assert weight.max() < 1 and "torch._dynamo" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_models_and_training_import_without_the_workflows_libraries():
    absent = "sys.modules.update(dict.fromkeys(['zarr', 'detectron2', 'snakemake', 'pydantic']))"
    code = f"import sys; {absent}; import scenecap.training.stages, scenecap.training.relations"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
