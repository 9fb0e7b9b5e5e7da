import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
import yaml

from scenecap import scaffold
from scenecap.config import merge, read_yaml

ROOT = Path(__file__).parent.parent
TINY_TARGETS = [f"results/{name}" for name in ("report.html", "tiny.png", "relations.csv", "model")]


def run(*command, cwd=None, fails=False, **options):
    """A command's output, having checked that it ends as expected and with no traceback."""
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True, **options)
    output = done.stdout + done.stderr
    assert bool(done.returncode) == fails and "Traceback" not in output, output[-6000:]
    return done


def snakemake(folder, *arguments, **options):
    done = run("snakemake", "--cores", 8, *arguments, cwd=folder, **options)
    return done.stdout + done.stderr


def configure(folder, changes):
    file = folder / "config.yaml"
    file.write_text(yaml.safe_dump(merge(read_yaml(file), changes)))


def new_tiny_study(folder):
    scaffold.init(folder)
    configure(folder, read_yaml(ROOT / "tests" / "tiny.yaml"))
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A finished study, to read only."""
    folder = new_tiny_study(tmp_path_factory.mktemp("tiny study"))
    (folder / "output.txt").write_text(snakemake(folder, *TINY_TARGETS))
    return folder


@pytest.fixture
def study(tiny, tmp_path):
    """A copy of `tiny`, to change."""
    return shutil.copytree(tiny, tmp_path / "study", symlinks=True)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("SCENECAP_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set SCENECAP_TEST_DATA")
    return folder


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)
