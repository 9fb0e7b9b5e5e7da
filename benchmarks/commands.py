"""The time of each command that users type, in a new study of the default data.

python -m benchmarks.commands [--all] [--keep FOLDER]
"""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from scenecap.config import load_config
from scenecap.files import PACKAGE

DATA = Path(os.environ.get("SCENECAP_TEST_DATA", "../shared/data")).resolve()


def clock(name: str, study: Path, *command: object) -> None:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=study, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    print(f"{name:44}{time.perf_counter() - start:8.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--all", action="store_true", help="also the papers' other tables and figures"
    )
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    options = parser.parse_args()
    study = options.keep or Path(tempfile.mkdtemp())
    study.mkdir(exist_ok=True)
    snakemake = ("snakemake", "--cores", 8)
    clock("scenecap --help", study, "scenecap", "--help")
    clock("scenecap init", study, "scenecap", "init", ".")
    clock("table1.csv from nothing", study, *snakemake, "results/table1.csv")
    clock("table1.csv again", study, *snakemake, "results/table1.csv")
    (study / "results" / "table1.csv").unlink()
    clock("table1.csv from its scored runs", study, *snakemake, "results/table1.csv")
    if options.all:
        names = load_config({}, PACKAGE / "config.yaml").studies.keys()
        names -= {"few_labels", "ingredients"}
        files = [f"results/{name}.{'png' if 'figure' in name else 'csv'}" for name in names]
        clock("the papers' other tables and figures", study, *snakemake, *files)
    for target in ("relations.csv", "report.html", "runs/sgcl/labels-30/seed-0/model"):
        clock(target, study, *snakemake, f"results/{target}")
    model = "results/runs/sgcl/labels-30/seed-0/model"
    scenes = sorted(study.glob("results/store/generate/*/images/*"))
    for count in (1, 1000):
        clock(
            f"scenecap caption, {count} scene(s)",
            study,
            "scenecap",
            "caption",
            model,
            *scenes[:count],
        )
    for name in ("fakecap", "karpathy-test") if DATA.is_dir() else ():
        files = [DATA / "metrics" / f"{name}.{part}.json" for part in ("results", "references")]
        clock(f"scenecap score, {name}", study, "scenecap", "score", *files)
    print(f"Largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024:,} MB")
    if not options.keep:
        shutil.rmtree(study)


if __name__ == "__main__":
    main()
