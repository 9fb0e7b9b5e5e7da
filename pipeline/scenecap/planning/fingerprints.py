"""Content hashes of users' files: an edit reruns its stages, and a copy or touch does not."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash

from scenecap.data.photos import files_below
from scenecap.files import read_json, write_json
from scenecap.progress import progress


def fingerprint(path: Path, wanted: Callable[[str], bool], memory: Path) -> str:
    """Of a file, or of a folder's `wanted` files with their names. `memory` is a folder that
    remembers hashes, so a file is read again only once its size or change time differs."""
    names = sorted(filter(wanted, files_below(path))) if path.is_dir() else [""]
    note = memory / f"{xxhash.xxh3_64_hexdigest(os.fsencode(path.resolve()))}.json"
    known: dict[str, str] = read_json(note) if note.exists() else {}
    new, whole = {}, xxhash.xxh3_128()
    for name in progress(names, f"Reading {path}", delay=3):
        file = os.path.join(path, name) if name else path
        try:
            status = os.stat(file)
            stamp = f"{status.st_size}:{status.st_ctime_ns}:"
            if not (entry := known.get(name, "")).startswith(stamp):
                with open(file, "rb") as stream:
                    hasher: Any = xxhash.xxh3_128
                    entry = new[name] = stamp + hashlib.file_digest(stream, hasher).hexdigest()
        except OSError:
            entry = ""  # the stage that reads it will name it and set it aside
        whole.update(os.fsencode(f"{name}\0{entry.rpartition(':')[2]}\0"))
    if new:
        write_json(note, known | new)
    return whole.hexdigest()
