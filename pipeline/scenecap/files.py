"""Writing files whole or not at all, and the versioned JSON that describes each output."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scenecap.errors import InputError, reading

FORMAT_VERSION = 1
PACKAGE = Path(__file__).parent


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, default=str) + "\n")


def read_json(path: Path) -> Any:
    with reading(path, "valid JSON"):
        return json.loads(path.read_bytes())


def write_record(path: Path, **fields: Any) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, **fields})


def read_record(path: Path) -> dict[str, Any]:
    record = read_json(path)
    with reading(path, "a file of scenecap's"):
        if record["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {record['format_version']}, and this scenecap reads "
                f"version {FORMAT_VERSION}. Upgrade scenecap."
            )
    return dict(record)
