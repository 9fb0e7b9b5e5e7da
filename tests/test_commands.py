"""The commands and the API, on bundles that the workflow made."""

import csv
import json
import os
import shutil
import sys

import pytest
from PIL import Image

from scenecap import api
from scenecap.evaluation.metrics import read_results
from tests.conftest import configure, run, snakemake


def captions_of(output):
    return {line.split("\t")[0].split("/")[-1]: line.split("\t")[1] for line in output.splitlines()}


def test_a_moved_bundle_gives_the_workflows_captions(tiny, tmp_path):
    bundle = shutil.copytree(tiny / "results/model", tmp_path / "moved")
    assert {file.suffix for file in bundle.rglob("?*.*")} == {".json", ".safetensors"}
    expected = read_results(tiny / "results/runs/sgcl/labels-50/seed-0/captions.json")
    images = next(tiny.glob("results/store/generate/*/images"))
    output = run("scenecap", "caption", bundle, *(images / name for name in expected)).stdout
    assert captions_of(output) == expected and len(set(expected.values())) > 3


def test_unreadable_photographs_are_named_and_the_rest_go_on(tiny, tmp_path):
    scene = next(tiny.glob("results/store/generate/*/images/*"))
    shutil.copy(scene, tmp_path / "a\tb é.PNG")
    (tmp_path / "torn.png").write_bytes(scene.read_bytes()[:300])
    command = ["scenecap", "caption", tiny / "results/model", tmp_path, "absent.jpg", "--json"]
    done = run(*command, fails=True)
    good, torn, absent = map(json.loads, done.stdout.splitlines())
    assert good["path"].endswith("a\tb é.PNG") and good["caption"] and good["regions"][0]["box"]
    assert "truncated" in torn["error"] and "No such file" in absent["error"]
    assert "torn.png" in done.stderr and "2 of 3 photographs" in done.stderr


def test_a_bundle_with_another_detector_is_refused(tiny, tmp_path):
    bundle = shutil.copytree(tiny / "results/model", tmp_path / "mixed")
    record = bundle / "detector/detector.json"
    record.write_text(record.read_text().replace('"faster-rcnn-', '"another-'))
    with pytest.raises(api.InputError, match="cannot read those of another-"):
        api.Bundle(bundle)
    with pytest.raises(api.InputError, match="not a model bundle"):
        api.Bundle(tmp_path)


def test_help_imports_nothing_heavy():
    code = "import sys, scenecap.cli; print({'torch', 'numpy', 'pydantic'} & {*sys.modules})"
    assert run(sys.executable, "-c", code).stdout == "set()\n"


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "already has a config.yaml" in run("scenecap", "init", tmp_path, fails=True).stderr
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_own_photographs_become_a_bundle_with_neither_detectron2_nor_java(data, tmp_path):
    with (data / "flickr8k/captions-kaggle-first-200-images.csv").open() as file:
        header, *rows = list(csv.reader(file))[: 1 + 5 * 36]
    names, photos = [*dict.fromkeys(name for name, _ in rows)], tmp_path / "my photos"
    (photos / "more").mkdir(parents=True)
    for index, name in enumerate(names):
        shutil.copy(data / "flickr8k/images" / name, photos / ("more" if index % 2 else ""))
    Image.new("L", (3, 2)).save(photos / "blank.PNG")
    (photos / "torn.jpg").write_bytes((photos / names[0]).read_bytes()[:2000])
    splits = dict(zip(names, ["test"] * 4 + ["val"] * 3 + ["train"] * 20, strict=False))
    with (tmp_path / "captions.csv").open("w") as file:
        labelled = [[name, text, splits[name]] for name, text in rows if name in splits]
        csv.writer(file, delimiter=";").writerows([[*header, "split"], *labelled])

    study = tmp_path / "study"
    said = run("scenecap", "init", study, "--images", photos, "--captions", file.name).stdout
    assert "20 train, 3 val, 4 test. Uncaptioned: 10" in said and "torn.jpg" in said
    short = {"training": {"epochs": 1, "min_steps": 20, "batch_size": 8}}
    configure(study, {"variants": {"best": {"finetune": short, "scst": short}}})

    # As after a plain pip install.
    (bare := tmp_path / "bare").mkdir()
    (bare / "sitecustomize.py").write_text("import sys; sys.modules['detectron2'] = None")
    for program in ("snakemake", "scenecap", "bash", "which"):
        (bare / program).symlink_to(shutil.which(program))
    plain = {"env": os.environ | {"PATH": str(bare), "PYTHONPATH": str(bare)}}
    cell = study / "results/runs/best/labels-100/seed-0"
    refusal = snakemake(study, cell.relative_to(study) / "scores.json", fails=True, **plain)
    assert "Scores need Java" in refusal and not (study / "results/store").exists()
    snakemake(study, "results/model", **plain)

    expected = read_results(next(study.glob("results/store/scst/*/captions.json")))
    paths = [photos / name for name in expected]
    output = run("scenecap", "caption", study / "results/model", *paths, **plain).stdout
    assert list(captions_of(output).values()) == list(expected.values()) and len(expected) == 4
