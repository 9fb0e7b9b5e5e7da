"""The time of each command that users type, in a new study.

python -m benchmarks.commands [--all | --photographs] [--keep FOLDER]
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from scenecap.config import load_config, merge, read_yaml
from scenecap.data.captions import read_captions
from scenecap.files import PACKAGE, read_json

DATA = Path(os.environ.get("SCENECAP_TEST_DATA", "../shared/data")).resolve()
SNAKEMAKE = ("snakemake", "--cores", 8)
PHOTOGRAPHS, CAPTIONED = 1000, 300


def show(name: str, seconds: float) -> None:
    print(f"{name:52}{seconds:8.2f} s", flush=True)


def clock(name: str, study: Path, *command: object) -> None:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=study, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    show(name, time.perf_counter() - start)


def caption(study: Path, model: str, images: list[Path]) -> None:
    for count in (1, PHOTOGRAPHS):
        clock(f"scenecap caption, {count}", study, "scenecap", "caption", model, *images[:count])


def demo(study: Path, everything: bool) -> None:
    clock("scenecap --help", study, "scenecap", "--help")
    clock("scenecap init", study, "scenecap", "init", ".")
    clock("table1.csv from nothing", study, *SNAKEMAKE, "results/table1.csv")
    clock("table1.csv again", study, *SNAKEMAKE, "results/table1.csv")
    (study / "results" / "table1.csv").unlink()
    clock("table1.csv from its scored runs", study, *SNAKEMAKE, "results/table1.csv")
    shutil.rmtree(study / "results" / "store" / "scores")
    (study / "results" / "table1.csv").unlink()
    clock("table1.csv from its runs' captions", study, *SNAKEMAKE, "results/table1.csv")
    if everything:
        names = load_config({}, PACKAGE / "config.yaml").studies.keys()
        names -= {"few_labels", "ingredients"}
        files = [f"results/{name}.{'png' if 'figure' in name else 'csv'}" for name in names]
        clock("the papers' other tables and figures", study, *SNAKEMAKE, *files)
    model = "results/runs/sgcl/labels-30/seed-0/model"
    for target in ("results/relations.csv", "results/report.html", model):
        clock(target, study, *SNAKEMAKE, target)
    caption(study, model, sorted(study.glob("results/store/generate/*/images/*")))
    for name in ("fakecap", "karpathy-test") if DATA.is_dir() else ():
        files = [DATA / "metrics" / f"{name}.{part}.json" for part in ("results", "references")]
        clock(f"scenecap score, {name}", study, "scenecap", "score", *files)


def photographs(study: Path) -> None:
    """Flickr8k photographs, some captioned, to a bundle that then captions as many others."""
    images = sorted((DATA / "flickr8k" / "images").iterdir())
    (study / "photos").mkdir()
    for image in images[:PHOTOGRAPHS]:
        (study / "photos" / image.name).symlink_to(image)
    known = {e.image: e.captions for e in read_captions(DATA / "flickr8k" / "Flickr8k.token.txt")}
    captions = {image.name: known[image.name] for image in images[:CAPTIONED]}
    (study / "captions.json").write_text(json.dumps(captions))
    own = ("--images", "photos", "--captions", "captions.json")
    clock("scenecap init", study, "scenecap", "init", ".", *own)
    clock("results/model from nothing", study, *SNAKEMAKE, "results/model")
    caption(study, "results/model", images[PHOTOGRAPHS:])
    relation_prediction(study)


def relation_prediction(study: Path) -> None:
    """IMP at the Flickr8k preset's size: once the regions are stored, and then along with them."""

    def jobs(*stages: str) -> list[Path]:
        return [job for stage in stages for job in study.glob(f"results/store/{stage}/*")]

    def show_jobs(name: str, *stages: str) -> None:
        parts = (part for job in jobs(*stages) for part in job.glob("parts/*"))
        show(name, sum(read_json(part)["seconds"] for part in parts))

    relations = read_yaml(PACKAGE / "workflow" / "presets" / "flickr8k.yaml")["relations"]
    files = [f"{DATA}/vrd/{name}.json" for name in ("annotations", "objects", "predicates")]
    relations |= {"model": "imp"}
    relations["annotations"] |= {"files": files, "images": f"{DATA}/vrd/images"}
    config = study / "config.yaml"
    config.write_text(yaml.safe_dump(merge(read_yaml(config), {"relations": relations})))
    cell = "results/runs/c-gat/labels-100/seed-0/scores.json"

    show_jobs("regions alone", "regions")
    clock("a graph model's scores, training IMP first", study, *SNAKEMAKE, cell)
    show_jobs("  of which graphs, by a second pass", "graphs")
    for job in jobs("regions", "graphs", "finetune"):
        shutil.rmtree(job)
    clock("the same with IMP trained, but no regions stored", study, *SNAKEMAKE, cell)
    show_jobs("  of which regions and graphs, in one pass", "regions", "graphs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--all", action="store_true", help="also the papers' other tables")
    which.add_argument("--photographs", action="store_true", help="real ones, instead of the demo")
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    options = parser.parse_args()
    if options.photographs and not DATA.is_dir():
        parser.error("--photographs needs real data; set SCENECAP_TEST_DATA")
    study = options.keep or Path(tempfile.mkdtemp())
    study.mkdir(exist_ok=True)
    if options.photographs:
        photographs(study)
    else:
        demo(study, options.all)
    histories = study.glob("results/store/*/*/history.json")
    waits = sorted((read_json(file)["waited_for_data"], file.parts[-3]) for file in histories)
    most = {stage: f"{stage} {share:.1%}" for share, stage in waits}
    print(f"Longest wait for data: {', '.join(most.values())}")
    print(f"Largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024:,} MB")
    if not options.keep:
        shutil.rmtree(study)


if __name__ == "__main__":
    main()
