"""Mistakes in the config, and which stages each setting reaches."""

import time

import pytest

from scenecap.config import load_config, merge, read_yaml
from scenecap.errors import InputError
from scenecap.planning.views import Views
from tests.conftest import ROOT, snakemake

DEMO = ROOT / "config.yaml"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"modle": {}}, "modle is not a setting. Did you mean model?"),
        ({"finetune": {"training": {"Epochs": 3}}}, "training.Epochs .* Did you mean epochs?"),
        ({"model": {"dropout": 1.5}}, "model.dropout is 1.5, but should be less than 1"),
        ({"model": {"decoder": "gru"}}, "model.decoder is 'gru', but should be 'lstm' or"),
        ({"model": 3}, "model is 3, but should hold settings: encoders"),
        ({"model": {"heads": 5}}, "width must be a multiple of heads"),
        ({"seeds": []}, "seeds"),
        ({"dataset": {"name": "mine", "images": "x"}}, "dataset.captions is missing"),
        ({"variants": {"x": {"like": "sgc"}}}, "no variant sgc. Did you mean sgcl?"),
        ({"variants": {"x": {"like": "x"}}}, "x is like itself"),
        ({"variants": {"x": {"contrast": {"que": 1}}}}, "variants.x.contrast.que is not a"),
        ({"studies": {"table1": {"label_percents": [0]}}}, "table1.label_percents.0 is 0"),
        ({"studies": {"table1": {"control": "updown"}}}, "control, updown, is not among"),
        ({"studies": {"table1": {"switches": {"x": "model.x"}}}}, "model.x is not a setting"),
        ({"report": {"studies": ["tabel1"]}}, "Did you mean table1?"),
    ],
)
def test_a_mistake_gets_a_message_that_names_it(given, message):
    with pytest.raises(InputError, match=message):
        load_config(given, DEMO)


def test_a_missing_file_stops_snakemake_with_one_line(tmp_path):
    (tmp_path / "mine.yaml").write_text("words: {glove: nowhere.txt}")
    arguments = ["--directory", tmp_path, "--configfile", tmp_path / "mine.yaml"]
    output = snakemake(ROOT, *arguments, fails=True)
    assert "scenecap: words.glove names nowhere.txt, which does not exist" in output
    assert not (tmp_path / "results").exists()


def test_the_demos_sizes_never_leak_into_a_preset():
    config = load_config(read_yaml(ROOT / "workflow/presets/coco.yaml"), DEMO)
    assert (config.model.hidden, config.contrast.queue) == (1024, 131072)
    assert config.detector_training is None and config.dataset.generate is None


def jobs(changes):
    """The stored jobs behind an SGCL run and a self-critical EIVRN run."""
    views, seen = Views(load_config(merge(read_yaml(DEMO), changes)), check_tools=False), set()
    runs = [views.run(variant, 5, 0) for variant in ("sgcl", "eivrn-lstm-scst")]
    return {job.out: job.stage for run in runs for job in run.ancestry(seen)}


CAPTIONER = "pretrain finetune finetune scst"
GRAPHS = f"graphs graphs {CAPTIONER}"
DETECTOR = (
    f"detector regions relation_examples relation_model relation_model pretrain_bert {GRAPHS}"
)
RERUN = [
    ({"compute": {"threads": 7, "shards": 5, "devices": 2}}, ""),
    ({"dataset": {"name": "renamed", "max_lost": 0.5}}, ""),
    ({"seeds": [0, 1], "report": {"photographs": 3}}, ""),
    ({"variants": {"updown": {"model": {"hidden": 3}}}}, ""),
    ({"contrast": {"training": {"epochs": 4.0}}}, ""),
    ({"scst": {"samples": 3}}, "scst"),
    ({"decoding": {"beam_size": 2}}, "finetune finetune scst"),
    ({"finetune": {"training": {"epochs": 3}}}, "finetune finetune scst"),
    ({"contrast": {"temperature": 0.1}}, "pretrain finetune"),
    ({"model": {"graph_size": 16}}, "pretrain finetune"),
    ({"masked": {"mim": False}}, "pretrain_bert finetune scst"),
    ({"model": {"layers": 1}}, "pretrain_bert finetune scst"),
    ({"model": {"hidden": 32}}, CAPTIONER),
    ({"words": {"min_count": 2}}, f"vocabulary {CAPTIONER}"),
    ({"relations": {"max_edges": 3}}, GRAPHS),
    ({"relations": {"network": {"hidden": 8}}}, f"relation_model relation_model {GRAPHS}"),
    ({"detector": {"threshold": 0.2}}, DETECTOR),
    ({"detector_training": {"training": {"epochs": 1}}}, f"train_detector {DETECTOR}"),
]


@pytest.mark.parametrize(("changes", "stages"), RERUN, ids=[str(row[0]) for row in RERUN])
def test_a_setting_reruns_exactly_the_stages_that_depend_on_it(changes, stages):
    before = jobs({})
    rerun = [stage for out, stage in jobs(changes).items() if out not in before]
    assert sorted(rerun) == sorted(stages.split())


def test_a_files_content_counts_and_its_time_and_place_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def with_glove(name, text):
        time.sleep(0.02)  # past the file system's clock tick
        (tmp_path / name).write_text(text)
        return jobs({"words": {"glove": name}})

    before = with_glove("a.txt", "dog 1 2")
    assert with_glove("a.txt", "dog 1 2") == with_glove("b.txt", "dog 1 2") == before
    rerun = [stage for out, stage in with_glove("a.txt", "dog 1 3").items() if out not in before]
    assert sorted(rerun) == sorted(f"vocabulary {CAPTIONER}".split())


def test_tables_share_their_runs():
    views = Views(load_config({}, DEMO), check_tools=False)
    full = {
        job.out
        for name in ("table1", "table2", "table3", "figure3")
        for cell in views.table(name).also_writes
        if "runs/sgcl/labels-5/" in str(cell.out)
        for job in cell.ancestry(set())
        if job.stage == "finetune"
    }
    assert len(full) == 1
    stages = [job.stage for job in views.table("table1").ancestry(set())]
    assert (stages.count("pretrain"), stages.count("finetune")) == (6, 35)


def test_a_missing_tool_is_explained_before_any_job(monkeypatch):
    monkeypatch.setattr("scenecap.planning.stages.find_spec", lambda name: None)
    with pytest.raises(InputError, match="conda-forge detectron2"):
        Views(load_config({}, DEMO)).run("sgcl", 5, 0)
