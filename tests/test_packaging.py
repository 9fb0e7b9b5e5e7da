"""Installed copies carry the workflow."""

import os
import subprocess
import sys

import pytest

from scenecap.config import read_yaml
from scenecap.evaluation.formats import read_table
from tests.conftest import ROOT, configure, run


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(source, tmp_path):
    pip, site, study = [sys.executable, "-m", "pip"], tmp_path / "site", tmp_path / "study"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-deps", "--target", site, package)
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}}
    where = [sys.executable, "-c", "import scenecap; print(scenecap.__file__)"]
    assert subprocess.check_output(where, text=True, **installed).startswith(str(site))

    run(site / "bin/scenecap", "init", study, **installed)
    configure(study, read_yaml(ROOT / "tests/tiny.yaml"))
    configure(study, {"studies": {"table1": {"variants": ["c-gat"], "label_percents": [30]}}})
    run("snakemake", "--cores", 8, cwd=study, **installed)
    assert float(read_table(study / "results/table1.csv")[0]["cider"]) > 30
    assert all(
        (site / "scenecap" / name).is_file() for name in ("envs/cuda.yaml", "report/page.css")
    )
