"""A new study folder, in which `snakemake` runs."""

import shutil
from pathlib import Path

import yaml

from scenecap.config import Dataset
from scenecap.data.corpus import assemble, check_corpus
from scenecap.data.photos import files_below
from scenecap.errors import InputError
from scenecap.files import PACKAGE, write_text

SNAKEFILE = """\
# A scenecap study. Its settings are in config.yaml.

from scenecap.files import PACKAGE


include: str(PACKAGE / "workflow" / "main.smk")


rule all:
    input:
        "{target}",
"""
CAPTION_FILES = ("metadata.jsonl", "metadata.csv", "captions.csv", "captions.tsv", "captions.txt")


def default_target(images: Path | None) -> str:
    return "results/model" if images else "results/table1.csv"


def _find_captions(images: Path) -> Path:
    for name in CAPTION_FILES:
        if (images / name).is_file():
            return images / name
    if any(name.lower().endswith(".txt") for name in files_below(images)):
        return images
    raise InputError(
        f"{images} holds no metadata.jsonl or .txt captions. Name a file with --captions."
    )


def init(folder: Path, images: Path | None = None, captions: Path | None = None) -> None:
    """Check the photographs and captions, print what they hold, and write the study.
    Without `images` the study is the demo."""
    files = ("Snakefile", "config.yaml", "profiles")
    if present := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder} already has a {present[0]}. Choose another folder.")
    if images:
        if not images.is_dir():
            raise InputError(f"{images} is not a folder of photographs.")
        if folder.resolve().is_relative_to(images.resolve()):
            raise InputError(
                "Put the study outside the photographs' folder, or its figures join them."
            )
        captions = captions or _find_captions(images)
        check_corpus(*assemble([captions], [images], {}), Dataset.max_lost)
        dataset = {"images": str(images.resolve()), "captions": str(captions.resolve())}
        own = {"dataset": {"name": images.resolve().name, **dataset}}
        config = yaml.safe_dump(own, allow_unicode=True, sort_keys=False, width=1000)
        config += "\n" + (PACKAGE / "workflow" / "photographs.yaml").read_text(encoding="utf-8")
    elif captions:
        raise InputError("--captions needs --images too.")
    else:
        config = (PACKAGE / "config.yaml").read_text(encoding="utf-8")
    write_text(folder / "config.yaml", config)
    write_text(folder / "Snakefile", SNAKEFILE.format(target=default_target(images)))
    for profile in (PACKAGE / "workflow" / "profiles").iterdir():
        (folder / "profiles" / profile.name).mkdir(parents=True)
        shutil.copyfile(
            profile / "profile.yaml", folder / "profiles" / profile.name / "profile.yaml"
        )
