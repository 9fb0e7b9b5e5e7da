"""Detectors, their checkpoints, and imported features."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from scenecap import settings
from scenecap.data.corpus import Photo
from scenecap.errors import InputError
from scenecap.regions import imported, visual_genome
from scenecap.regions.boxes import average_pool
from scenecap.regions.detector import Detections
from scenecap.regions.extract import load_detector, open_detector
from scenecap.regions.parity import compare
from scenecap.store import Store
from scenecap.weights import read_weights
from tests import made, reference
from tests.made import ZOO


def regions(eye, *paths):
    return eye.look(paths, lambda _, sight: eye.regions(sight), detect=True)


def test_a_zoo_detector_gives_what_detectron2s_predictor_gives(data, tmp_path):
    state = made.detector_weights(ZOO)
    torch.save(state, tmp_path / "d.pth")
    arrays = {"model": {key: value.numpy() for key, value in state.items()}, "__author__": "zoo"}
    (tmp_path / "d.pkl").write_bytes(pickle.dumps(arrays, 2))
    options = settings.Detector(
        "faster-rcnn", ZOO, str(tmp_path / "d.pkl"), None, 160, 256, 0, 9, 9
    )
    photo = min((data / "coco-tiny/val2017").iterdir())
    (ours,) = regions(open_detector(options), photo)
    boxes, labels, features = reference.detectron2_regions(ZOO, tmp_path / "d.pth", 160, 256)(
        photo, 9
    )
    assert ours["labels"].tolist() == labels.tolist() and len(labels) == 9
    assert_close(
        torch.tensor(ours["boxes"] * np.tile(ours["size"], 2)).float(), boxes, atol=0.05, rtol=0
    )
    assert_close(torch.tensor(ours["features"]), features, atol=2e-3, rtol=2e-3)


def test_the_visual_genome_detector_has_its_published_shape_and_checks_its_keys(data, tmp_path):
    state = made.detector_weights("visual-genome")
    torch.save(state, file := tmp_path / "pytorch_model.bin")
    options = settings.Detector("faster-rcnn", "visual-genome", str(file), None, 48, 80, 0, 3, 3)
    eye = open_detector(options)
    own = visual_genome.convert(state, eye.network)
    assert (len(own), sum(map(torch.numel, own.values()))) == (530, 63_749_437)
    assert eye.network.roi_heads.res5(torch.zeros(1, 1024, 14, 14)).shape == (1, 2048, 14, 14)
    assert eye.network.backbone.stem(torch.zeros(1, 3, 34, 34)).shape[-1] == 8  # stock gives 9
    anchors = next(iter(eye.network.proposal_generator.anchor_generator.cell_anchors))
    assert_close(anchors, state[visual_genome.ANCHORS])

    # Made-up weights must not pass for the real ones.
    (shares,) = compare(
        eye, data / "bottom-up/train2014_obj36.tsv", data / "bottom-up/images", 1
    ).values()
    assert 0 < shares["cosine"] < 0.7 and shares["labels"] == 0

    del state["backbone.res3.0.conv1.norm.running_var"]
    torch.save(state, file)
    with pytest.raises(InputError, match=r"it lacks backbone\.res3\.0\.conv1\.norm\.running_var"):
        open_detector(options)


def test_ranking_equals_per_class_nms():
    from torchvision.ops import nms

    corners, scores = torch.rand(40, 2), torch.randn(40, 7).mul(3).softmax(1)
    boxes, best = torch.cat([corners, corners + 0.5], 1), torch.zeros(40)
    for own in scores[:, :-1].T:
        kept = nms(boxes, own, 0.3)
        best[kept] = best[kept].maximum(own[kept])
    assert_close(visual_genome.rank(boxes, scores)[1], best)


def test_detr_finds_what_transformers_own_model_finds(data):
    from transformers import DetrForObjectDetection

    from scenecap.regions.detector import to_pixels
    from scenecap.regions.pretrained import _normalise

    options = settings.Detector(short_side=224)
    eye, photo = open_detector(options), data / "flickr8k/images/1001773457_577c3a7d70.jpg"
    (ours,) = regions(eye, photo)
    assert [eye.classes[label] for label in ours["labels"][:2]] == ["dog", "dog"]
    pixels = to_pixels(Image.open(photo), (224, 224)).permute(2, 0, 1)[None].float()
    plain = DetrForObjectDetection.from_pretrained(options.architecture)(_normalise(pixels))
    scores = plain.logits[0].softmax(1)[:, :-1].amax(1).topk(int(ours["count"])).values
    assert_close(torch.tensor(ours["scores"]), scores.detach(), atol=1e-3, rtol=0)


def test_no_image_is_left_without_a_region(tiny, tmp_path):
    eye = load_detector(next(tiny.glob("results/store/detector/*")))
    nothing = Detections(torch.zeros(0, 4), torch.zeros(0), torch.zeros(0, dtype=torch.long))
    assert eye.select(nothing).boxes.tolist() == [[0, 0, 1, 1]]
    for size in ((1, 1), (900, 3)):
        Image.new("RGB", size).save(tmp_path / "blank.png")
        (row,) = regions(eye, tmp_path / "blank.png")
        assert row["count"] > 0 and np.isfinite(row["features"]).all()


def test_a_box_is_pooled_by_the_area_it_covers():
    grid = torch.rand(3, 4, 5)
    fine = grid.repeat_interleave(10, 1).repeat_interleave(10, 2)
    pooled = average_pool(grid, torch.tensor([[0.1, 0.2, 0.74, 0.9]]))
    assert_close(pooled[0], fine[:, 8:36, 5:37].mean((1, 2)))


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


@pytest.mark.parametrize("name", ["w.pkl", "w.pth"])
def test_loading_weights_runs_no_code(name, tmp_path):
    state = {"model": Trap(tmp_path / "sprung")}
    with (tmp_path / name).open("wb") as file:
        (pickle.dump if name.endswith("pkl") else torch.save)(state, file)
    with pytest.raises(InputError, match="more than plain weights"):
        read_weights(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def imported_store(out, photos, features, monkeypatch, boxes=()):
    monkeypatch.setattr(imported, "read_corpus", lambda _: photos)
    imported.import_regions(out, out, [features], boxes, 36, 0)
    return Store(out).read(range(len(photos)))


def test_both_tsv_layouts_import_alike(data, tmp_path, monkeypatch):
    ten, six = data / "bottom-up/train2014_obj36.tsv", tmp_path / "six.tsv"
    rows = [line.split("\t") for line in ten.read_text().splitlines()]
    six.write_text(
        "".join("\t".join([r[0][-12:].lstrip("0"), r[2], r[1], *r[-3:]]) + "\r\n" for r in rows)
    )
    photos = [Photo(file.name, "") for file in (data / "bottom-up/images").iterdir()]
    first, second = (imported_store(tmp_path / f.stem, photos, f, monkeypatch) for f in (ten, six))
    assert (
        first["features"].shape == (10, 36, 2048)
        and first["boxes"][..., 2:].max((1, 2)).min() > 0.95
    )
    assert all((first[key] == second[key]).all() for key in ("features", "boxes", "size"))
    sizes = np.array([Image.open(data / "bottom-up/images" / photo.name).size for photo in photos])
    assert np.divide(*first["size"].T) == pytest.approx(np.divide(*sizes.T), rel=0.01)


def test_per_image_numpy_files_import(data, tmp_path, monkeypatch):
    sample, photos = data / "karpathy-sample", [Photo("val2014/x.jpg", "391895")]
    boxes = [sample / "cocobu_box_relative"]
    row = imported_store(tmp_path, photos, sample / "cocobu_att", monkeypatch, boxes)
    expected = np.load(sample / "cocobu_att/391895.npz")["feat"][:36]
    assert row["features"][0, : row["count"][0]] == pytest.approx(expected, rel=1e-3, abs=1e-4)
    assert row["boxes"][0, 0] == pytest.approx(np.load(boxes[0] / "391895.npy")[0])
