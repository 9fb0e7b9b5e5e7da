"""The edge filter, relation annotations and recall."""

import json

import numpy as np
import pytest
import torch

from scenecap.data.annotations import AnnotationSet, read_coco_boxes, read_visual_genome, read_vrd
from scenecap.graphs.extract import GraphMaker, choose_edges, relations_in
from scenecap.graphs.networks import NETWORKS
from scenecap.graphs.pairs import nearby
from scenecap.graphs.recall import Recall, Triplets
from scenecap.regions.imported import read_tsv_row, tsv_offsets
from scenecap.settings import RelationNetwork
from scenecap.store import Store
from scenecap.training.relations import Relations


def test_the_filter_keeps_the_known_share_of_real_pairs(data):
    tsv = data / "bottom-up/train2014_obj36.tsv"
    rows = [read_tsv_row(tsv, offset)[0] for _, offset in tsv_offsets(tsv)]
    kept = [int(nearby(torch.tensor(r["boxes"]), r["size"].tolist()).sum()) // 2 for r in rows]
    assert (min(kept), max(kept)) == (350, 565)
    assert sum(kept) / 6300 == pytest.approx(0.737, abs=5e-4)


def test_a_pair_keeps_its_likelier_direction_unless_it_is_background():
    pairs = torch.tensor([[0, 1], [1, 0], [0, 2], [2, 0], [1, 2], [2, 1]])
    foreground = torch.tensor([0.6, 0.7, 0.4, 0.1, 0.9, 0.2])
    probabilities = torch.stack([1 - foreground, foreground], 1)
    assert choose_edges(pairs, probabilities, 3, most=9).tolist() == [4, 1]
    assert choose_edges(pairs, probabilities, 3, most=1).tolist() == [4]


def test_graphs_from_geometry_say_what_lies_where():
    boxes = np.array([[0, 0, 0.5, 0.5], [0.45, 0, 0.95, 0.5], [0.1, 0.1, 0.2, 0.2]], "f4")
    maker = GraphMaker(None, 3, 8)
    row = maker(None, {"boxes": boxes, "size": np.array([100, 100])})
    found = {(r.subject, r.predicate, r.object) for r in relations_in(row, maker.predicates)}
    assert found == {(0, "left of", 1), (2, "inside", 0)}


@pytest.mark.parametrize("name", NETWORKS)
def test_an_images_relations_do_not_depend_on_its_batch(name, tiny):
    store, annotated = (
        kind(next(tiny.glob(f"results/store/{stage}/*")))
        for kind, stage in ((Store, "relation_examples"), (AnnotationSet, "annotations"))
    )
    sizes = store.columns["features"].shape[1], len(annotated.classes), len(annotated.predicates)
    model = NETWORKS[name](RelationNetwork(8), *sizes).eval()
    torch.nn.init.normal_(model.predicates.weight)
    examples, objective = np.arange(8), Relations(model, store, annotated)
    batch, answers = objective.load(examples, None)
    images, own_answers = zip(*(objective.load(one[None], None) for one in examples), strict=True)
    assert len(set(batch.counts)) > 1 and torch.equal(answers, torch.cat(own_answers))
    alone = [torch.cat(parts) for parts in zip(*map(model, images), strict=True)]
    torch.testing.assert_close(list(model(batch)), alone)


def test_recall_needs_the_labels_the_boxes_and_a_high_rank():
    boxes = torch.tensor([[0, 0, 0.4, 0.4], [0.5, 0.5, 0.9, 0.9]]).expand(30, 2, 4)
    labels = torch.tensor([[subject, 0, 1 + (subject > 0)] for subject in range(30)])
    truth, guessed = (
        Triplets(labels[[0, 1, 2, 25]], boxes[:4]),
        Triplets(labels.clone(), boxes.clone()),
    )
    guessed.labels[1, 2], guessed.boxes[2, 1] = 9, guessed.boxes[2, 1] - 0.2
    (recall := Recall()).add(truth, guessed)
    scores = recall.scores()
    assert (scores["recall_20"], scores["recall_50"]) == (25, 50)
    assert scores["mean_recall_50"] == pytest.approx((100 + 100 / 3) / 2)


def test_real_vrd_and_coco_boxes_load(data):
    files = [data / "vrd" / f"{name}.json" for name in ("annotations", "objects", "predicates")]
    images, classes, predicates = read_vrd(*files)
    assert (len(images), len(classes), len(predicates)) == (1000, 100, 70)
    top, bottom, left, right = json.loads(files[0].read_text())[images[0].name][0]["subject"][
        "bbox"
    ]
    assert images[0].boxes[0] == (left, top, right, bottom)
    images, classes, _ = read_coco_boxes(data / "coco-tiny/annotations/instances_val2017.json")
    assert (len(images), len(classes)) == (50, 80) and sum(len(i.boxes) for i in images) > 200


def test_vg150_keeps_frequent_names_and_no_held_out_photograph(tmp_path, monkeypatch):
    monkeypatch.setattr("scenecap.data.annotations.VG_OBJECTS", 2)

    def end(name, x):
        return {"object_id": x, "x": x, "y": 0, "w": 9, "h": 9} | name

    man, hat = end({"name": "Man"}, 0), end({"names": ["hat"]}, 20)
    triplets = [(man, "WEARS", hat), (man, "wears ", hat), (man, "is", man), (man, "", hat)]
    relations = [dict(zip(("subject", "predicate", "object"), t, strict=True)) for t in triplets]
    rare = {"subject": man, "predicate": "wears", "object": end({"name": "monocle"}, 40)}
    records = [{"image_id": n, "relationships": relations + [rare] * (n == 1)} for n in (1, 2, 3)]
    about = [{"image_id": n, "coco_id": coco} for n, coco in ((1, None), (2, 77), (3, -1))]
    for name, content in (("relationships", records), ("about", about)):
        (tmp_path / name).write_text(json.dumps(content))
    images, classes, verbs = read_visual_genome(
        tmp_path / "relationships", tmp_path / "about", {"77"}
    )
    assert [image.name for image in images] == ["1.jpg", "3.jpg"] and classes == ["hat", "man"]
    assert images[0].triplets == [(0, 1, 1 + verbs.index("wears"))]
