"""Stores, and files that are whole or absent."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from scenecap import store
from scenecap.errors import InputError, explain
from scenecap.files import atomic, read_record, write_json

COUNT = 2 * store.BLOCK + 5
NAMES = [str(row) for row in range(COUNT)]
LAYOUT = {"large": ((5, 2048), "float16"), "small": ((3,), "int16")}


def compute(block):
    return [
        {"large": np.random.default_rng(row).random((row % 6, 2048)), "small": np.full(3, row)}
        for row in block
    ]


@pytest.mark.parametrize("resident_bytes", [0, store.RESIDENT_BYTES])
def test_our_reader_and_zarrs_read_what_shards_wrote(resident_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "RESIDENT_BYTES", resident_bytes)
    for part in (1, 0):
        store.fill(tmp_path, NAMES, LAYOUT, compute, (part, 2))
    store.seal(tmp_path)
    rows = np.random.default_rng(0).integers(COUNT, size=200)
    ours, plain = store.Store(tmp_path).read(rows), zarr.open_group(tmp_path / "data.zarr")
    for key, written in store.pad(compute(rows), LAYOUT).items():
        assert (ours[key] == written).all() and (plain[key][:][rows] == written).all()


def test_an_interrupted_store_is_refused_and_keeps_its_finished_blocks(tmp_path):
    asked = []

    def fragile(block):
        asked.append(block.start // store.BLOCK)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return compute(block)

    with pytest.raises(KeyboardInterrupt):
        store.fill(tmp_path, NAMES, LAYOUT, fragile)
    with pytest.raises(FileNotFoundError):
        store.seal(tmp_path)
    with pytest.raises(InputError, match="not a finished store"):
        store.Store(tmp_path)
    store.fill(tmp_path, NAMES, LAYOUT, fragile)
    assert asked == [0, 1, 1, 2]


def test_a_store_that_lost_too_much_is_not_sealed(tmp_path):
    store.fill(tmp_path, NAMES[:4], LAYOUT, lambda _: [InputError("0: torn"), *compute([1, 2, 3])])
    with pytest.raises(InputError, match=r"1 of 4 photographs .* 0: torn"):
        store.seal(tmp_path, max_lost=0.2)
    store.seal(tmp_path, max_lost=0.25)
    assert store.Store(tmp_path).record["lost"] == ["0: torn"]


def test_a_later_format_is_refused(tmp_path):
    write_json(tmp_path / "store.json", {"format_version": 2})
    with pytest.raises(InputError, match="format version 2"):
        read_record(tmp_path / "store.json")


@pytest.mark.parametrize(
    "write", [lambda path: path.write_text("x"), lambda path: pq.write_table(pa.table({}), path)]
)
def test_a_full_disk_is_explained_and_spares_the_old_file(write, tmp_path):
    (file := tmp_path / "file").write_text("old")
    with pytest.raises(OSError) as failure, atomic(file) as scratch:
        scratch.symlink_to(Path("/dev/full"))
        write(scratch)
    assert explain(failure.value).startswith("The disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
