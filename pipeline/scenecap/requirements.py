"""What pip cannot install, and how to get it."""

import functools
import shutil
import subprocess

from scenecap.errors import InputError

DETECTRON2 = (
    "Faster R-CNN needs detectron2, which pip does not carry. Install it with "
    "`micromamba install -c conda-forge detectron2`, use ./run in a checkout, or choose the "
    "detector of kind detr."
)
GET_JAVA = (
    "Install it with `micromamba install -c conda-forge openjdk=8`, or use ./run in a checkout"
)


@functools.cache
def check_java(version: int | None = None) -> None:
    if not shutil.which("java"):
        raise InputError(f"Scores need Java, for the PTB tokenizer and METEOR. {GET_JAVA}.")
    if version:
        banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
        if f'"1.{version}.' not in banner:
            raise InputError(f"SPICE needs Java {version}. {GET_JAVA}, or turn SPICE off.")
