"""Per-image arrays in sharded Zarr v3, written block by block and read at memory speed.

A block of images is one shard file of each array. Chunks are uncompressed, so reading an image
is one `pread` into the batch, and memory does not grow with the store.
"""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scenecap.errors import InputError
from scenecap.files import FORMAT_VERSION, read_json, read_record, write_record
from scenecap.progress import progress

Row = dict[str, np.ndarray]
Layout = dict[str, tuple[tuple[int, ...], str]]
"""Each array's padded shape for one image, and its dtype."""
Part = tuple[int, int]
"""Job `index` of `count`, which share a store's blocks between them."""

BLOCK = 128
OWN_CHUNK_BYTES = 16_384
RESIDENT_BYTES = 96 * 2**20


def pad(rows: Sequence[Row], layout: Layout) -> Row:
    """Stack rows with zeros after each one's own entries. An empty row is all zeros."""
    stacked = {key: np.zeros((len(rows), *shape), dtype) for key, (shape, dtype) in layout.items()}
    for index, row in enumerate(rows):
        for key, value in row.items():
            corner: Any = (index, *map(slice, np.shape(value)))
            stacked[key][corner] = value
    return stacked


class Filling:
    """A store that is being written, perhaps by several jobs at once."""

    def __init__(
        self, folder: Path, names: Sequence[str], layout: Layout, **description: Any
    ) -> None:
        import zarr
        from filelock import FileLock

        self.blocks, self.layout = folder / "blocks", layout
        with FileLock(self.blocks / "lock"):
            if not (self.blocks / "layout.json").exists():
                version: dict[str, Any] = {"format_version": FORMAT_VERSION}
                group = zarr.create_group(folder / "data.zarr", overwrite=True, attributes=version)
                for key, (shape, dtype) in layout.items():
                    large = math.prod(shape) * np.dtype(dtype).itemsize >= OWN_CHUNK_BYTES
                    group.create_array(
                        key,
                        shape=(len(names), *shape),
                        dtype=dtype,
                        chunks=(1 if large else BLOCK, *shape),
                        shards=(BLOCK, *shape),
                        compressors=None,
                    )
                write_record(self.blocks / "layout.json", names=list(names), **description)
        with zarr.config.set({"array.write_empty_chunks": True}):
            self.arrays = {key: zarr.open_array(folder / "data.zarr" / key) for key in layout}

    def _receipt(self, block: range) -> Path:
        return self.blocks / f"{block.start // BLOCK}.json"

    def lacks(self, block: range) -> bool:
        return not self._receipt(block).exists()

    def write(self, block: range, rows: Sequence[Row | InputError]) -> None:
        """An image that yields an error stays all zeros."""
        whole = [row if isinstance(row, dict) else {} for row in rows]
        for key, values in pad(whole, self.layout).items():
            self.arrays[key][block.start : block.stop] = values
        lost = [str(row) for row in rows if not isinstance(row, dict)]
        write_record(self._receipt(block), lost=lost)


def fill(
    folder: Path,
    names: Sequence[str],
    layout: Layout,
    compute: Callable[[range], Iterable[Row | InputError]],
    part: Part = (0, 1),
    **description: Any,
) -> None:
    """Write this part's unfinished blocks."""
    store = Filling(folder, names, layout, **description)
    for start in progress(range(0, len(names), BLOCK)[part[0] :: part[1]], folder.parent.name):
        if store.lacks(block := range(start, min(start + BLOCK, len(names)))):
            store.write(block, list(compute(block)))


def seal(out: Path, max_lost: float = 1) -> None:
    """Declare a store whole, once every block is there and few enough images were lost."""
    record = read_record(out / "blocks" / "layout.json")
    total = len(record["names"])
    lost = [
        reason
        for block in range(math.ceil(total / BLOCK))
        for reason in read_record(out / "blocks" / f"{block}.json")["lost"]
    ]
    check_losses(lost, total, max_lost)
    write_record(out / "store.json", **record, lost=lost)


def check_losses(lost: Sequence[str], total: int, max_lost: float) -> None:
    for reason in lost:
        print(f"Set aside: {reason}")
    if len(lost) > max_lost * total:
        raise InputError(
            f"{len(lost):,} of {total:,} photographs cannot be used, more than dataset.max_lost "
            f"({max_lost:.0%}) allows. The first: {lost[0]}"
        )


class Column:
    """One array of a store: `column[rows]` is a new array of shape (len(rows), *shape)."""

    def __init__(self, folder: Path) -> None:
        meta = read_json(folder / "zarr.json")
        total, *shape = meta["shape"]
        self.shape: tuple[int, ...] = tuple(shape)
        self.dtype = np.dtype(meta["data_type"])
        self._row_bytes = math.prod(shape) * self.dtype.itemsize
        self._files = [
            str(folder.joinpath("c", str(block), *"0" * len(shape)))
            for block in range(math.ceil(total / BLOCK))
        ]
        chunk = meta["codecs"][0]["configuration"]["chunk_shape"][0]
        self._offsets = np.concatenate([self._locate(file, chunk) for file in self._files])
        small = total * self._row_bytes <= RESIDENT_BYTES
        self._resident = self._read(np.arange(total)) if small else None

    def _locate(self, file: str, chunk: int) -> np.ndarray:
        """Each row's offset, from the shard's index: (offset, size) pairs, then a checksum."""
        chunks = BLOCK // chunk
        start = os.path.getsize(file) - 16 * chunks - 4
        if start < self._row_bytes:
            raise InputError(f"{file} is cut short. Delete its store and run again.")
        offsets = np.fromfile(file, "<i8", 2 * chunks, offset=start)[::2]
        return (offsets[:, None] + np.arange(chunk) * self._row_bytes).ravel()

    def _read(self, rows: np.ndarray) -> np.ndarray:
        flat = np.empty((len(rows), self._row_bytes), np.uint8)
        for target, row in zip(flat, rows.tolist(), strict=True):
            file = os.open(self._files[row // BLOCK], os.O_RDONLY)
            size = os.preadv(file, [target], self._offsets[row])
            os.close(file)
            if size != self._row_bytes:
                raise InputError(f"{self._files[row // BLOCK]} is damaged. Delete its store.")
        return flat.view(self.dtype).reshape(len(rows), *self.shape)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._read(rows) if self._resident is None else self._resident[rows]


class Store:
    """A sealed store. Row `i` belongs to the photograph `names[i]`."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "store.json").exists():
            raise InputError(f"{folder} is not a finished store.")
        self.record = read_record(folder / "store.json")
        self.names: list[str] = self.record["names"]
        self.columns = {
            array.parent.name: Column(array.parent)
            for array in folder.glob("data.zarr/*/zarr.json")
        }

    def read(self, rows: Sequence[int] | np.ndarray, *keys: str) -> Row:
        return {key: self.columns[key][np.asarray(rows, int)] for key in keys or self.columns}
