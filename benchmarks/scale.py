"""Training's memory and time per image on generated stores of 36×2048 regions.

python -m benchmarks.scale 12000 123287      # the second needs 19 GB under TMPDIR
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import ours
from benchmarks.compare import peak_megabytes
from benchmarks.workload import Workload
from scenecap import settings, store
from scenecap.files import read_record, write_record
from scenecap.kernels import tune_process
from scenecap.training import stages, trainer
from tests import made

STEPS, BATCH = 40, 10


def generate(folder: Path, count: int) -> None:
    load = Workload(folder, folder, None, store.BLOCK, (36, 36), 9487, store.BLOCK)
    rng, names = np.random.default_rng(0), [f"{row}.jpg" for row in range(count)]
    rows = [made.scene(rng, load.sizes, 36, 0)[0] for _ in range(store.BLOCK)]
    rows = [row | {"features": row["features"].astype("f2")} for row in rows]
    layout = made.layouts(load.sizes, 36, 0)[0]
    store.fill(
        folder / "regions", names, layout, lambda block: rows[: len(block)], source="made-up"
    )
    store.seal(folder / "regions")
    captions = [image.captions for image in load.captioned()]
    columns = {
        "name": names,
        "id": names,
        "split": ["val"] * 4 + ["test"] * 4 + ["train"] * (count - 8),
        "captions": [captions[row % len(captions)] for row in range(count)],
    }
    pq.write_table(pa.table(columns), folder / "corpus.parquet")
    write_record(folder / "vocabulary.json", words=load.vocabulary.words)
    os.sync()
    for file in folder.glob("regions/data.zarr/features/c/*/0/0"):
        with file.open("rb") as shard:  # so that training reads the disk, not the page cache
            os.posix_fadvise(shard.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def train(folder: Path) -> str:
    """The workflow's own fine-tuning stage, with a clock on each step."""
    tune_process()
    ticks, update = [], trainer.Trainer.update
    trainer.Trainer.update = lambda *given: (ticks.append(time.perf_counter()), update(*given))[1]
    schedule = settings.Schedule(epochs=1e-9, min_steps=STEPS, batch_size=BATCH, rounds=1)
    inputs = {"corpus": folder, "regions": folder / "regions", "vocabulary": folder}
    stages.finetune(
        folder / "run",
        **inputs | dict.fromkeys(("graphs", "bert", "pretrained")),
        model=ours.MODELS["updown"],
        options=settings.Finetune(training=schedule),
        max_length=16,
        decoding=settings.Decoding(),
        percent=100,
        seed=0,
    )
    waited = read_record(folder / "run" / "history.json")["waited_for_data"]
    per_image = 1000 * np.median(np.diff(ticks)) / BATCH
    return f"{per_image:.1f} ms an image, {peak_megabytes():,} MB at most, waiting {waited:.1%}"


if __name__ == "__main__":
    for count in map(int, sys.argv[1:]):
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as pool:
            generate(Path(folder), count)
            print(f"{count:,} images: {pool.submit(train, Path(folder)).result()}", flush=True)
