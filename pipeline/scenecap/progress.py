"""Progress bars, which stay on the terminal while a job's output goes to its log."""

import sys
from collections.abc import Iterable
from typing import Any, TextIO

from tqdm import tqdm

terminal: TextIO | None = None


def progress(items: Iterable[Any] | None, title: str, **options: Any) -> tqdm:
    stream = terminal or sys.stderr
    interval = 0.5 if stream.isatty() else 10
    return tqdm(items, title, file=stream, mininterval=interval, leave=not terminal, **options)
