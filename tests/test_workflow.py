"""The real workflow, on the demo at its smallest."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

from scenecap.evaluation.formats import read_table
from scenecap.store import Store, seal
from tests.conftest import ROOT, TINY_TARGETS, configure, new_tiny_study, run, snakemake

CELL = "results/runs/sgcl/labels-20/seed-0"
TABLE = "results/tiny.csv"


def rules_run(output):
    return sorted(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))


def test_the_table_is_tidy_and_the_last_lines_call_it_a_demo(tiny):
    table = read_table(tiny / TABLE)
    assert ",".join(table[0]).startswith(
        "dataset,variant,label_percent,scst,seeds,bleu1,bleu2,bleu3,bleu4,cider,meteor,rouge_l,spice"
    )
    assert [(row["dataset"], row["label_percent"], row["spice"]) for row in table] == [
        ("demo-shapes", percent, "") for percent in ("20", "20", "50", "50")
    ]
    assert all(float(row["cider"]) > 30 for row in table)
    difference, low, high = (float(table[1][f"cider_{k}"]) for k in ("difference", "low", "high"))
    assert low < difference < high
    assert difference == pytest.approx(
        float(table[1]["cider"]) - float(table[0]["cider"]), abs=0.02
    )
    assert "These are demo figures" in (tiny / "output.txt").read_text()[-300:]
    assert list(tiny.glob("results/store/finetune/*/tensorboard/events*"))


def test_relation_models_beat_the_prior_where_geometry_decides(tiny):
    table = read_table(tiny / "results/relations.csv")
    recall = {(row["model"], row["task"]): float(row["recall_50"]) for row in table}
    assert len(recall) == 9
    assert (
        min(recall["imp", "PredCls"], recall["motifs", "PredCls"]) > recall["frequency", "PredCls"]
    )


def test_a_comment_or_the_division_of_work_reruns_nothing(study):
    configure(study, {"compute": {"threads": 2, "shards": 3}})
    with (study / "config.yaml").open("a") as config:
        config.write("# a comment\n")
    assert "Nothing to be done" in snakemake(study, *TINY_TARGETS)


def test_a_deleted_run_is_redone_alone_with_the_same_scores(study):
    before = json.loads((study / CELL / "scores.json").read_text())
    shutil.rmtree(study / CELL)
    assert rules_run(snakemake(study, f"{CELL}/scores.json")) == ["scores"]
    shutil.rmtree(study / before["store"])
    assert rules_run(snakemake(study, f"{CELL}/scores.json")) == ["finetune", "scores"]
    assert json.loads((study / CELL / "scores.json").read_text()) == before


def test_graphs_made_with_the_regions_equal_those_of_a_second_pass(study):
    def stored():
        store = Store(graphs)
        return store.record, store.read(range(len(store.names)))

    graphs, regions = (
        next(study.glob(f"results/store/{s}-*")) for s in ("graphs/imp", "regions/*")
    )
    shutil.rmtree(graphs)
    ran = rules_run(snakemake(study, graphs.relative_to(study) / "job.json"))
    assert ran == ["graphs", "graphs_part"]
    second_pass = stored()
    assert second_pass[1]["edge_count"].any()

    shutil.rmtree(graphs)
    shutil.rmtree(regions)
    snakemake(study, "--dry-run", TABLE)  # which plans both
    ran = rules_run(snakemake(study, regions.relative_to(study) / "job.json"))
    assert ran == ["regions", "regions_part"]
    seal(graphs)  # which needs every block
    np.testing.assert_equal(stored(), second_pass)


def test_other_settings_refresh_the_table_and_destroy_no_training(study):
    before, config = (study / TABLE).read_text(), (study / "config.yaml").read_text()
    shutil.copy(study / CELL / "captions.json", study / "theirs.json")
    outside = {"theirs": {"results": "theirs.json", "label_percent": 20}}
    changes = {"variants": ["updown"], "label_percents": [20], "seeds": [0, 1], "outside": outside}
    configure(study, {"studies": {"tiny": changes}})
    assert rules_run(snakemake(study, TABLE)) == ["finetune", "finetune", "table"]
    ours, theirs = read_table(study / TABLE)
    assert ours["seeds"] == "2" and float(ours["cider_sd"]) > 0
    assert theirs["cider_low"] and f",{theirs['cider']}," in before.splitlines()[1]

    (study / "config.yaml").write_text(config)
    assert rules_run(snakemake(study, TABLE)) == ["table"]
    assert (study / TABLE).read_text() == before


def test_a_job_spans_two_devices_and_a_diverging_one_says_why(study):
    wild = {"finetune": {"training": {"learning_rate": 1e30}}}
    configure(study, {"compute": {"devices": 2}, "variants": {"wild": wild}})
    cells = [f"results/runs/{name}/labels-20/seed-0/scores.json" for name in ("updown", "wild")]
    output = snakemake(study, "--keep-going", *cells, fails=True)
    assert "Training diverged: lower learning_rate" in output
    assert json.loads((study / cells[0]).read_text())["cider"] > 30


def test_imported_features_serve_a_graph_model_without_a_detector(study):
    stored = Store(next(study.glob("results/store/regions/*")))
    rows = stored.read(range(len(stored.names)))
    for key in ("features", "boxes"):
        (study / key).mkdir()
        for name, values, count in zip(stored.names, rows[key], rows["count"], strict=True):
            np.save(study / key / name.removesuffix(".png"), values[:count])
    configure(study, {"dataset": {"features": "features", "boxes": "boxes"}})
    cell = "results/runs/c-gat/labels-20/seed-0/scores.json"
    assert "need a detector to pool union boxes" in snakemake(study, cell, fails=True)
    configure(study, {"relations": {"annotations": None}})
    ran = rules_run(snakemake(study, cell))
    assert ran == ["finetune", "graphs", "graphs_part", "import_regions", "scores"]
    assert json.loads((study / cell).read_text())["cider"] > 30


def test_snakemakes_own_report_builds(study):
    snakemake(study, TABLE, "results/tiny.png", "--report", "provenance.zip")
    assert (study / "provenance.zip").stat().st_size > 50_000


def test_two_jobs_never_hold_one_gpu(tmp_path):
    code = (
        "import os, sys, pathlib, scenecap.runner as r; r.lease_gpus(1, pathlib.Path(sys.argv[1]));"
        "print(os.environ['CUDA_VISIBLE_DEVICES'], flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def start():
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "4,7"}
        return subprocess.Popen([sys.executable, "-c", code, tmp_path], env=environment, **pipes)

    first, second = start(), start()
    leased = [job.stdout.readline() for job in (first, second)]
    assert sorted(leased) == ["4\n", "7\n"]
    third = start()
    with pytest.raises(subprocess.TimeoutExpired):
        third.communicate(timeout=1.5)
    second.kill()
    assert third.communicate(timeout=30)[0] == leased[1]
    first.communicate()
    second.communicate()


@pytest.mark.slow
def test_twenty_kills_end_in_the_same_table(tiny, tmp_path):
    folder, rng, kills = new_tiny_study(tmp_path), random.Random(0), 0
    environment = os.environ | {"SCENECAP_CHECKPOINT_SECONDS": "0"}
    while kills < 20:
        with subprocess.Popen(
            ["snakemake", "--cores", "8", *TINY_TARGETS],
            cwd=folder,
            env=environment,
            start_new_session=True,
            stderr=subprocess.PIPE,
            text=True,
        ) as workflow:
            assert any("Execute" in line for line in workflow.stderr), "too few kills fitted in"
            time.sleep(rng.uniform(0.5, 6))
            with suppress(ProcessLookupError):
                os.killpg(workflow.pid, signal.SIGKILL)
            kills += 1
    snakemake(folder, *TINY_TARGETS)
    for table in (TABLE, "results/relations.csv"):
        assert (folder / table).read_text() == (tiny / table).read_text()
    assert any("Resuming" in log.read_text() for log in folder.glob("results/logs/*/*.log"))


@pytest.mark.slow
def test_a_study_finishes_on_slurm(study):
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("needs root, and Debian's slurm-wlm and munge")
    profile = study / "profiles/slurm/profile.yaml"
    # This node has no GPU and no accounting database.
    text = re.sub(r"mem_mb: \d+", "mem_mb: 2000", profile.read_text().replace("gpu: 1, ", ""))
    profile.write_text(text + "slurm-status-command: squeue\n")
    before = (study / TABLE).read_text()
    for stage in ("graphs/imp-*", "pretrain/*", "finetune/lstm-*-20-*", "scores"):
        for folder in study.glob(f"results/store/{stage}"):
            shutil.rmtree(folder)
    command = ["snakemake", "--profile", "profiles/slurm", TABLE]
    output = run(ROOT / "tests/one_node_slurm.sh", *command, cwd=study).stderr
    assert output.count("has been submitted with SLURM jobid") == 4
    assert (study / TABLE).read_text() == before
