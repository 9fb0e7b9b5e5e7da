"""Our code against its peers, turn and turn about, each in a process of its own."""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.workload import STORED_IMAGES, Work, Workload
from scenecap import kernels
from tests import made


class Row(NamedTuple):
    """Each side is a function's name in its module, then its arguments after the workload."""

    name: str
    target: float
    ours: tuple[Any, ...]
    theirs: tuple[Any, ...] | None = None
    needs: str = ""


ROWS = [
    Row("updown_xe", 3.5, ("cross_entropy", "updown"), needs="peer"),
    Row("updown_beam", 3.5, ("beam", "updown"), needs="peer"),
    Row("transformer_xe", 3, ("cross_entropy", "transformer"), needs="peer"),
    Row("transformer_beam", 8, ("beam", "transformer"), needs="peer"),
    Row("updown_scst", 3, ("self_critical", "updown"), needs="peer"),
    Row("transformer_scst", 3, ("self_critical", "transformer"), needs="peer"),
    Row("sgcl_pretrain", 3, ("contrast",), ("literal_contrast",)),
    Row("sgcl_finetune", 3, ("cross_entropy", "sgcl"), ("literal_cross_entropy",)),
    Row("cider_cold", 5, ("cider", False), ("cider",), "data"),
    Row("cider_prepared", 30, ("cider", True), ("cider",), "data"),
    Row("store_batches", 6, ("store_batches",)),
    Row("extraction", 1.5, ("extraction",), needs="data"),
]
work: Work


def set_up(side: str, call: tuple[Any, ...], load: Workload, same_kernels: bool) -> None:
    global work
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the peer prints as it goes
    kernels.ONEDNN &= not same_kernels
    if side == "ours" or same_kernels:
        kernels.tune_process()
    torch.manual_seed(0)
    work = getattr(importlib.import_module(f"benchmarks.{side}"), call[0])(load, *call[1:])


def timed() -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_megabytes() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def operations() -> int:
    """In our side's matrix products, which the counter sees only on torch's usual kernels."""
    with mock.patch.object(kernels, "ONEDNN", False), FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def in_products() -> float | None:
    """Seconds that our side spends inside `kernels.product`. With few rows they are well above the
    arithmetic floor, because the weights must still be read from memory."""
    product, spent = kernels.product, []

    def clocked(*operands: torch.Tensor) -> torch.Tensor:
        start, result = time.perf_counter(), product(*operands)
        spent.append(time.perf_counter() - start)
        return result

    with mock.patch.object(kernels, "product", clocked):
        work()
    return sum(spent) if spent and not torch.cuda.is_available() else None


def peak_rate() -> float:
    """Operations a second in a large product, at this machine's best."""
    global work
    x = torch.randn(2048, 2048, device=kernels.default_device())
    work = lambda: kernels.product(x, x.T)  # noqa: E731
    return 2 * len(x) ** 3 / min(timed() for _ in range(10))


def measure(row: Row, load: Workload, options: argparse.Namespace, rate: float) -> dict[str, Any]:
    calls = {"ours": row.ours}
    if row.needs != "peer" or load.peer:
        calls["theirs"] = row.theirs or row.ours
    context = multiprocessing.get_context("spawn")
    pools = {side: ProcessPoolExecutor(1, context) for side in calls}
    for side, pool in pools.items():
        pool.submit(set_up, side, calls[side], load, options.same_kernels).result()
    times: dict[str, list[float]] = {side: [] for side in calls}
    for _ in range(1 + options.repeats):  # the first turn warms up
        for side, pool in pools.items():
            time.sleep(0.25)  # until the other side's threads have stopped spinning
            times[side].append(pool.submit(timed).result())
    result: dict[str, Any] = {"name": row.name, "ratio": None, "target": row.target}
    for side in ("ours", "theirs"):
        result[f"{side}_s"] = median(times[side][1:]) if side in pools else None
        result[f"{side}_mb"] = (
            pools[side].submit(peak_megabytes).result() if side in pools else None
        )
    result["ratio"] = result["theirs_s"] and result["theirs_s"] / result["ours_s"]
    counted = row.name != "extraction" and pools["ours"].submit(operations).result()
    result["products_s"] = pools["ours"].submit(in_products).result() if counted else None
    result["floor_s"] = counted / rate if counted else None
    for pool in pools.values():
        pool.shutdown()
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peer", type=Path, help="a checkout of ruotianluo/ImageCaptioning.pytorch"
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--batch", type=int, default=10)
    parser.add_argument("--regions", type=int, nargs=2, default=(36, 36), metavar=("MIN", "MAX"))
    parser.add_argument("--words", type=int, default=9487)
    parser.add_argument(
        "--piece", type=int, help="to fit in memory, the other side trains on so many at a time"
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--same-kernels", action="store_true", help="MKL and our allocator settings on both sides"
    )
    options = parser.parse_args()
    if options.peer and not (options.peer / "captioning").is_dir():
        parser.error(f"{options.peer} has no captioning package")
    data = Path(os.environ.get("SCENECAP_TEST_DATA", "../shared/data"))
    rows = [row for row in ROWS if re.search(options.only, row.name)]
    if not data.is_dir():
        print("Rows on real data are left out; set SCENECAP_TEST_DATA.", file=sys.stderr)
        rows = [row for row in rows if row.needs != "data"]

    with tempfile.TemporaryDirectory() as folder:
        sizes = options.batch, options.regions, options.words, options.piece or options.batch
        load = Workload(Path(folder), data, options.peer, *sizes)
        made.write_stores(load.folder, load.batch, load.sizes, load.regions, edges=64)
        if any(row.name == "store_batches" for row in rows):
            made.write_stores(
                load.folder / "large", STORED_IMAGES, load.sizes, load.regions, edges=0
            )
        if any(row.name == "extraction" for row in rows):
            torch.save(made.detector_weights(made.ZOO), load.folder / "detector.pth")
        results, rate = [], peak_rate()
        for row in rows:
            results.append(result := measure(row, load, options, rate))
            if not options.json:
                if len(results) == 1:
                    print(f"{'name':18}" + "".join(f"{key:>11}" for key in [*result][1:]))
                cells = (
                    "" if value is None else f"{value:.4g}" for value in [*result.values()][1:]
                )
                print(f"{row.name:18}" + "".join(f"{cell:>11}" for cell in cells), flush=True)
    if options.json:
        print(json.dumps(results, indent=1))
