"""The presets, on miniatures of their downloads in the true layouts."""

import hashlib
import io
import json
import os
import shutil
from pathlib import PurePosixPath

import pytest
import torch
import yaml

from scenecap.config import load_config, merge, read_yaml
from scenecap.data.annotations import AnnotationSet
from scenecap.evaluation.formats import read_table
from scenecap.evaluation.java import CORENLP_JARS
from tests import made
from tests.conftest import ROOT, snakemake
from tests.serving import serving, zipped

PRESETS = ROOT / "workflow/presets"
SHORT = {"training": {"epochs": 1, "min_steps": 8, "batch_size": 4}}
SMALL = {
    "words": {"min_count": 1},
    "model": {"hidden": 32, "attention_size": 16, "word_size": 16, "graph_size": 16},
    "relations": {"network": {"hidden": 16}, "annotations": {"held_out": 0.25}} | SHORT,
    "contrast": {"queue": 16, "projection": 16, "length": 3} | SHORT,
    "finetune": SHORT,
    "studies": {"table1": {"variants": ["c-gat", "sgcl"], "label_percents": [30]}},
    "compute": {"shards": 1, "threads": 1},
}
# CoreNLP is a large download, so this Java answers for SPICE itself and passes on all else.
JAVA = """#!/bin/sh
case "$*" in
*stanford-corenlp-3.6.0-models.jar*SpiceScorer*)
    echo '[{"scores": {"All": {"f": 0.125}}}]' >out.json;;
*) exec "%s" "$@";;
esac
"""


def run_preset(name, downloads, changes, folder, *targets, **options):
    preset = read_yaml(PRESETS / f"{name}.yaml")["downloads"]
    assert downloads.keys() == preset.keys()
    paths = {key: f"{key}/{PurePosixPath(preset[key]['url']).name}" for key in preset}
    with serving({paths[key]: downloads[key] for key in preset}) as (address, _):
        local = {
            key: {
                "url": f"{address}/{paths[key]}",
                "checksum": f"md5:{hashlib.md5(data).hexdigest()}",
            }
            for key, data in downloads.items()
        }
        (mine := folder / "mine.yaml").write_text(
            yaml.safe_dump(merge(SMALL, changes) | {"downloads": local})
        )
        files = ["--configfile", PRESETS / f"{name}.yaml", mine]
        output = snakemake(ROOT, *targets, "--directory", folder, *files, **options)
    assert "demo figures" not in output
    return read_table(folder / "results/table1.csv")


@pytest.mark.parametrize("name", ["coco", "flickr8k"])
def test_every_target_dry_runs_before_any_download(name, tmp_path):
    studies = load_config(read_yaml(PRESETS / f"{name}.yaml")).studies
    targets = [f"results/{file}" for file in ("relations.csv", "report.html", "model")]
    targets += [f"results/{study}.png" for study in studies]
    options = ["--directory", tmp_path, "--configfile", PRESETS / f"{name}.yaml"]
    output = snakemake(ROOT, *targets, "--dry-run", "--quiet", "rules", *options)
    assert {"download", "relation_model", "pretrain_bert", "scst", "page"} <= {*output.split()}
    assert not list(tmp_path.glob("results/**/*.*"))


def test_the_coco_preset_runs_from_download_to_table(data, tmp_path):
    source = json.loads((data / "coco-tiny/annotations/captions_val2017.json").read_text())
    splits = ["train"] * 3 + ["restval"] * 3 + ["val"] * 2 + ["test"] * 2
    karpathy, photos, pictures = [], {"train2014": {}, "val2014": {}}, []
    for image, split in zip(source["images"], splits, strict=False):
        folder = "train2014" if split == "train" else "val2014"
        name = f"COCO_{folder}_{image['id']:012}.jpg"
        pictures.append((data / "coco-tiny/val2017" / image["file_name"]).read_bytes())
        photos[folder][f"{folder}/{name}"] = pictures[-1]
        lines = [
            {"raw": a["caption"]} for a in source["annotations"] if a["image_id"] == image["id"]
        ]
        about = {"filepath": folder, "filename": name, "split": split, "cocoid": image["id"]}
        karpathy.append(about | {"sentences": lines})

    man = {"object_id": 1, "name": "man", "x": 5, "y": 5, "w": 90, "h": 120}
    hat = {"object_id": 2, "names": ["hat"], "x": 30, "y": 0, "w": 40, "h": 30}
    related = [{"predicate": "WEARS", "subject": man, "object": hat}]
    genome = [{"image_id": n, "coco_id": image["cocoid"]} for n, image in enumerate(karpathy)]
    genome += [{"image_id": n, "coco_id": None} for n in (10, 11, 12)]
    relationships = [{"image_id": n, "relationships": related} for n in range(13)]
    torch.save(made.detector_weights("visual-genome"), weights := io.BytesIO())
    glove = (data / "glove/glove.6B.300d.subset.txt").read_bytes()
    downloads = {
        "coco-train": zipped(photos["train2014"]),
        "coco-val": zipped(photos["val2014"]),
        "karpathy": zipped({"dataset_coco.json": json.dumps({"images": karpathy})}),
        "glove": zipped({"glove.6B.300d.txt": glove}),
        "vg-image-data": zipped({"image_data.json": json.dumps(genome)}),
        "vg-relationships": zipped({"relationships.json": json.dumps(relationships)}),
        "vg-images-1": zipped({f"VG_100K/{n}.jpg": pictures[n] for n in range(10)}),
        "vg-images-2": zipped(
            {f"VG_100K_2/{n}.jpg": pictures[0] * (n != 12) for n in (10, 11, 12)}
        ),
        "detector": weights.getvalue(),
        "detector-classes": (data / "visual-genome/objects_vocab.txt").read_bytes(),
        "corenlp": zipped({f"stanford-corenlp-full-2015-12-09/{jar}": "" for jar in CORENLP_JARS}),
    }
    (java := tmp_path / "java").write_text(JAVA % shutil.which("java"))
    java.chmod(0o755)
    detector = {"short_side": 32, "long_side": 48, "min_regions": 3, "max_regions": 3}
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    targets = ["results/table1.csv", "results/relations.csv"]
    table = run_preset(
        "coco", downloads, {"detector": detector}, tmp_path, *targets, env=environment
    )

    assert [(row["dataset"], row["spice"], row["published_cider"]) for row in table] == [
        ("coco", "12.50", ""),
        ("coco", "12.50", "111.8"),
    ]
    assert "CIDEr (published)" in (tmp_path / "results/table1.md").read_text()
    assert len(read_table(tmp_path / "results/relations.csv")) == 9
    used = AnnotationSet(next(tmp_path.glob("results/store/annotations/*"))).names
    assert sorted(int(PurePosixPath(name).stem) for name in used) == [0, 1, 2, 3, 4, 5, 10, 11, 12]


def test_the_flickr8k_preset_runs_on_real_photographs(data, tmp_path):
    flickr, vrd, text, names = data / "flickr8k", data / "vrd", {}, []
    for split, count in (("train", 20), ("dev", 3), ("test", 4)):
        file = f"Flickr_8k.{split}Images.txt"
        names += (own := (flickr / file).read_text().split()[:count])
        text[file] = "\n".join(own)
    lines = (flickr / "Flickr8k.token.txt").read_text().splitlines(keepends=True)
    text["Flickr8k.token.txt"] = "".join(line for line in lines if line.startswith(tuple(names)))
    photos = {f"Flicker8k_Dataset/{n}": (flickr / "images" / n).read_bytes() for n in names}
    photos[f"Flicker8k_Dataset/{names[-1]}"] = b"torn"
    relations = dict([*json.loads((vrd / "annotations.json").read_text()).items()][:16])
    lists = {name: (vrd / name).read_bytes() for name in ("objects.json", "predicates.json")}
    annotated = {
        f"sg_dataset/sg_train_images/{n}": (vrd / "images" / n).read_bytes() for n in relations
    }
    downloads = {
        "flickr8k-images": zipped(photos | {f"__MACOSX/Flicker8k_Dataset/._{names[0]}": ""}),
        "flickr8k-text": zipped(text),
        "glove": zipped(
            {"glove.6B.50d.txt": (data / "glove/glove.6B.50d.subset.txt").read_bytes()}
        ),
        "vrd-annotations": zipped(lists | {"annotations_train.json": json.dumps(relations)}),
        "vrd-images": zipped(annotated),
    }
    table = run_preset("flickr8k", downloads, {"detector": {"short_side": 160}}, tmp_path)
    assert [(row["dataset"], row["test_images"]) for row in table] == [("flickr8k", "3")] * 2
    assert all(float(row["bleu1"]) > 0 for row in table) and "published_cider" not in table[0]
