"""Photographs, captions and splits joined into one table, and its nested label subsets."""

import hashlib
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from scenecap.data.annotations import hashed_split
from scenecap.data.captions import Entry, read_captions, read_names
from scenecap.data.photos import SUFFIXES, find_photos, likeness, try_photo
from scenecap.errors import InputError, some
from scenecap.files import FORMAT_VERSION, atomic
from scenecap.progress import progress
from scenecap.store import check_losses

HELD_OUT = 0.1


@dataclass
class Photo:
    """`split` is train, val, test, or unused where the user's splits leave it out."""

    name: str
    id: str
    split: str = ""
    captions: list[str] = field(default_factory=list)


class NameIndex:
    """Finds the photograph that a caption file means, however it spells the name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        self._loose = defaultdict(list)
        for name in self._exact:
            for tail in self._tails(name):
                self._loose[tail].append(name)
                self._loose[posixpath.splitext(tail)[0]].append(name)

    @staticmethod
    def _tails(name: str) -> list[str]:
        parts = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        tails = self._tails(name)
        for tail in tails:
            found = self._loose.get(tail, [])
            if tail != tails[0]:
                # Leading folders may be left over from another machine, but must not differ:
                # cats/1.jpg is not dogs/1.jpg.
                found = [other for other in found if other.count("/") == tail.count("/")]
            if len(found) > 1:
                raise InputError(f"{name} could be {some(sorted(found))}. Give its full name.")
            if found:
                return found[0]
        return None


def assemble(
    captions: Sequence[Path], images: Sequence[Path], splits: Mapping[str, Path]
) -> tuple[list[Photo], list[str]]:
    """The corpus, and what was set aside. Without `images`, the captions' names are trusted."""
    entries: list[Entry] = []
    strays: set[str] = set()
    for path in captions:
        entries += (found := read_captions(path))
        strays.update(entry.image for entry in found if path.is_dir())
    paths = find_photos(images)
    if images and not paths:
        raise InputError(f"{some(images)} holds no photographs ({some(sorted(SUFFIXES), 30)}).")
    photos = {name: Photo(name, name) for name in paths or [entry.image for entry in entries]}
    index, lost = NameIndex(photos), []
    for entry in entries:
        if name := index.find(entry.image):
            photo = photos[name]
            photo.id, photo.split = entry.id or photo.id, entry.split or photo.split
            photo.captions += entry.captions
        elif entry.image not in strays:  # a README.txt beside the photographs is no loss
            lost.append(f"{entry.image}: no such photograph")
    for split, listing in splits.items():
        for name in filter(None, map(index.find, read_names(listing))):
            if photos[name].split not in ("", split):
                raise InputError(f"{listing}: {name} is in both {photos[name].split} and {split}.")
            photos[name].split = split
    lost += _complete_splits(photos, paths, listed=bool(splits))
    return list(photos.values()), lost


def _complete_splits(photos: dict[str, Photo], paths: dict[str, Path], listed: bool) -> list[str]:
    """Give a split to each photograph without one, by its looks, and drop the unreadable."""
    given = {photo.split for photo in photos.values()}
    for photo in photos.values():
        if listed and "train" in given and photo.captions and not photo.split:
            photo.split = "unused"
        elif photo.split == "train" and not given >= {"val", "test"}:
            photo.split = ""  # the missing split is carved out of training
    if all(photo.split for photo in photos.values()):
        return []

    def fingerprint(name: str) -> bytes | InputError:
        photo = try_photo(paths[name], enough=64) if paths else None
        if isinstance(photo, InputError):
            return photo
        return likeness(photo) if photo else name.encode()

    names = [name for name, photo in photos.items() if photo.split not in ("train", "unused")]
    with ThreadPoolExecutor(4) as pool:
        found = list(progress(pool.map(fingerprint, names), "photographs", total=len(names)))
    looks = {name: key for name, key in zip(names, found, strict=True) if isinstance(key, bytes)}
    for name in set(names) - set(looks):
        del photos[name]

    taken = {key: photos[name].split for name, key in looks.items() if photos[name].split}
    for name, key in looks.items():
        if photos[name].captions and not photos[name].split:
            drawn = hashed_split(key, HELD_OUT)
            photos[name].split = taken.setdefault(key, "train" if drawn in given else drawn)
    for name, key in looks.items():
        # Uncaptioned photographs feed pre-training, unless they copy a held-out one.
        photos[name].split = photos[name].split or taken.get(key, "train")
    return [str(error) for error in found if isinstance(error, InputError)]


def summarise(photos: Sequence[Photo]) -> str:
    counts = Counter(photo.split for photo in photos if photo.captions)
    bare = sum(not photo.captions for photo in photos)
    parts = [f"{counts[split]:,} {split}" for split in ("train", "val", "test", "unused")]
    return (
        f"{len(photos):,} photographs, {sum(len(photo.captions) for photo in photos):,} captions. "
        f"Captioned: {', '.join(parts if counts['unused'] else parts[:3])}. Uncaptioned: {bare:,}."
    )


def check_corpus(photos: Sequence[Photo], lost: Sequence[str], max_lost: float) -> None:
    print(summarise(photos))
    check_losses(lost, len(photos) + len(lost), max_lost)
    counts = Counter(photo.split for photo in photos if photo.captions)
    for split in ("train", "val", "test"):
        if counts[split] < 2:
            raise InputError(
                f"The {split} split has {counts[split]} captioned photograph(s), and needs two. "
                "Caption more (about 60 are enough), or assign splits in a column named split."
            )


def build_corpus(
    out: Path,
    captions: Sequence[Path],
    images: Sequence[Path],
    splits: Mapping[str, Path],
    max_lost: float,
) -> None:
    photos, lost = assemble(captions, images, splits)
    check_corpus(photos, lost, max_lost)
    metadata = {"format_version": str(FORMAT_VERSION)}
    with atomic(out / "corpus.parquet") as scratch:
        pq.write_table(pa.Table.from_pylist(list(map(vars, photos)), metadata=metadata), scratch)


def _read(
    folder: Path, split: str | None, columns: list[str] | None = None
) -> list[dict[str, Any]]:
    rows = pq.ParquetFile(folder / "corpus.parquet").read(columns).to_pylist()
    return [row for row in rows if split in (None, row["split"])]


def read_corpus(folder: Path, split: str | None = None) -> list[Photo]:
    return [Photo(**row) for row in _read(folder, split)]


def read_split(folder: Path, split: str) -> list[str]:
    """The names alone."""
    return [row["name"] for row in _read(folder, split, ["name", "split"])]


def labelled(photos: Iterable[Photo], percent: float, seed: int) -> list[Photo]:
    """A share of the captioned photographs. For one seed, smaller shares lie within larger."""
    ranked = sorted(
        (photo for photo in photos if photo.captions),
        key=lambda photo: hashlib.sha256(f"{seed}:{photo.name}".encode()).digest(),
    )
    return ranked[: max(1, round(len(ranked) * percent / 100))]
