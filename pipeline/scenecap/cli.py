"""The `scenecap` command. Each subcommand imports what it needs, so that --help is quick."""

import json
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenecap.errors import InputError, explain

app = typer.Typer(
    help="Photographs and few captions to a trained captioner and honest result tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
ONE_LINE = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r", "\x1b": r"\x1b"})


@app.command()
def init(
    folder: Annotated[Path, Argument(help="The study folder to write.")],
    images: Annotated[
        Path | None, Option(help="A folder of photographs, with or without captions.")
    ] = None,
    captions: Annotated[
        Path | None,
        Option(help="CSV, TSV, JSON Lines, COCO, Karpathy or Flickr. Default: beside the images."),
    ] = None,
) -> None:
    """Write a study folder in which snakemake runs. Without --images, it is the demo."""
    from scenecap import scaffold

    scaffold.init(folder, images, captions)
    target = scaffold.default_target(images)
    print(f"Next:\n  cd {shlex.quote(str(folder))} && snakemake --cores 8 {target}")


@app.command()
def caption(
    model: Annotated[Path, Argument(help="A model bundle, such as results/model.")],
    paths: Annotated[list[Path], Argument(help="Photographs, or folders of them.")],
    as_json: Annotated[
        bool, Option("--json", help="One JSON object a line, with boxes and relations.")
    ] = False,
) -> None:
    """Print each photograph's path, a tab and its caption."""
    from scenecap.data.photos import find_photos, printable
    from scenecap.runner import load

    files: list[Path] = []
    for path in paths:
        if not (found := [*find_photos([path]).values()] if path.is_dir() else [path]):
            raise InputError(f"{path} holds no photographs.")
        files += found
    failures = 0
    for result in load("bundle:Bundle")(model).caption(files):
        name = printable(str(result.path))
        if result.error:
            failures += 1
            print(f"scenecap: set aside {result.error}", file=sys.stderr)
        if as_json:
            print(json.dumps(asdict(result) | {"path": name}, ensure_ascii=False), flush=True)
        elif not result.error:
            print(f"{name.translate(ONE_LINE)}\t{result.caption}", flush=True)
    if failures:
        raise InputError(f"{failures:,} of {len(files):,} photographs could not be read.")


@app.command()
def score(
    results: Annotated[Path, Argument(help="A COCO results file: image_id and caption.")],
    references: Annotated[Path, Argument(help="Reference captions, in any form that init reads.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    subset: Annotated[bool, Option("--subset", help="Leave out images without a result.")] = False,
    spice: Annotated[Path | None, Option(help="Add SPICE: the folder of CoreNLP 3.6.0.")] = None,
) -> None:
    """Score any system's captions by the standard metrics, times 100."""
    from scenecap.evaluation.metrics import score_files

    scores = score_files(results, references, spice, subset)
    lines = (f"{name:8}{value:7.2f}" for name, value in scores.items() if value is not None)
    print(json.dumps(scores) if as_json else "\n".join(lines))


@app.command()
def parity(
    weights: Annotated[Path, Argument(help="The Visual Genome detector's pytorch_model.bin.")],
    tsv: Annotated[Path, Argument(help="Bottom-up features, in six or ten columns.")],
    images: Annotated[Path, Argument(help="A folder with some of the TSV's photographs.")],
    most: Annotated[int, Option(min=1, help="How many photographs to compare.")] = 10,
    short_side: Annotated[int, Option(min=32, help="Caffe's is 600.")] = 600,
) -> None:
    """Compare the Visual Genome detector's output with a bottom-up TSV."""
    from scenecap import settings
    from scenecap.regions.extract import open_detector
    from scenecap.regions.parity import compare

    options = settings.Detector(
        "faster-rcnn", "visual-genome", str(weights), None, short_side, 1000, min_regions=36
    )
    for name, shares in compare(open_detector(options), tsv, images, most).items():
        print(name, *(f"{key} {value:.3f}" for key, value in shares.items()), sep="\t")


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"scenecap: {explain(error) or error}")
