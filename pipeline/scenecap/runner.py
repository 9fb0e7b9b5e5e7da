"""Carries out one order: `python -m scenecap.runner MODULE:FUNCTION ORDER --log FILE`.

It gives the function a log, its threads and its own GPUs, and marks the result as whole.
"""

import argparse
import atexit
import fcntl
import gc
import importlib
import inspect
import os
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from scenecap import __version__, progress
from scenecap.errors import InputError, explain
from scenecap.files import read_json, write_record, write_text
from scenecap.planning.job import RECEIPT

GPU_LOCKS = Path("/tmp")
"""Not TMPDIR: every job on the machine must see the same locks."""


def hold(path: Path, wait: bool = True) -> int | None:
    """Lock a file until its descriptor closes, which the kernel sees to however the job ends."""
    flags = os.O_RDONLY if path.exists() else os.O_RDONLY | os.O_CREAT
    descriptor = os.open(path, flags, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [
            name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1")
        ]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True).stdout.split()
    return [name for name in listed if name.isdecimal()]


def lease_gpus(count: int, locks: Path = GPU_LOCKS) -> None:
    """Wait for `count` GPUs that no other scenecap job holds, and hide the rest."""
    gpus = visible_gpus()
    if not gpus or "SLURM_JOB_ID" in os.environ:  # Slurm has already chosen
        return
    if count > len(gpus):
        raise InputError(f"compute.devices is {count}, but there are {len(gpus)} GPUs.")
    while True:
        held: dict[str, int] = {}
        for gpu in gpus:
            if len(held) < count and (lock := hold(locks / f"scenecap-gpu-{gpu}.lock", False)):
                held[gpu] = lock
        if len(held) == count:
            os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as nvidia-smi counts
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(held)
            return
        for lock in held.values():
            os.close(lock)
        time.sleep(1)


def load(target: str) -> Callable[..., Any]:
    module, name = target.split(":")
    gc.disable()  # collecting while torch imports costs a quarter of the import
    function = getattr(importlib.import_module(f"scenecap.{module}"), name)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    atexit.register(gc.freeze)  # and a last collection costs half a second
    if "torch" in sys.modules:
        from scenecap.kernels import tune_process

        tune_process()
    return function


def call(function: Callable[..., None], arguments: dict[str, Any]) -> None:
    """With the arguments that it names, converted to the types that it declares."""
    parameters = inspect.signature(function).parameters
    function(
        **{
            name: TypeAdapter(parameter.annotation).validate_python(arguments[name])
            for name, parameter in parameters.items()
            if name in arguments
        }
    )


def carry_out(options: argparse.Namespace) -> None:
    order, started = read_json(options.order), time.monotonic()
    out, arguments = Path(order["out"]), order["arguments"]
    if options.spawned:
        return call(load(options.target), arguments | {"out": out})

    threads = min(options.threads, len(os.sched_getaffinity(0)))
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(
        max(1, threads // max(1, options.devices))
    )
    hold(options.order.with_suffix(f".{options.part}.lock"))  # against a killed run's leftover job
    lease_gpus(options.devices)
    if not order["views"]:
        out.mkdir(parents=True, exist_ok=True)
        for leftover in out.glob(".*.partial*"):
            leftover.unlink(missing_ok=True)
    if options.devices > 1:
        launch = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        launch += [f"--nproc-per-node={options.devices}", "-m", "scenecap.runner"]
        if subprocess.run(
            [sys.executable, "-m", *launch, "--", *sys.argv[1:], "--spawned"]
        ).returncode:
            lines = options.log.read_text(errors="replace").splitlines()
            causes = [
                line.removeprefix("scenecap: ") for line in lines if line.startswith("scenecap: ")
            ]
            raise InputError(causes[-1] if causes else f"Training failed; see {options.log}.")
    else:
        part = options.part.split("-of-") if options.part else (0, 1)
        call(load(options.target), arguments | {"out": out, "part": part})

    receipt = {"scenecap": __version__, "seconds": round(time.monotonic() - started, 1)}
    if options.part:
        write_record(out / "parts" / options.part, **receipt)
    elif not order["views"]:
        write_record(out / RECEIPT, **receipt, function=options.target, arguments=arguments)
        (out / "checkpoint.safetensors").unlink(missing_ok=True)
    for record, digest in order["views"].items():
        write_text(Path(record), digest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("order", type=Path)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--devices", type=int, default=0)
    parser.add_argument("--part", default="")
    parser.add_argument("--spawned", action="store_true")
    options = parser.parse_args()

    console = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    progress.terminal = console if console.isatty() else None
    status = 1
    try:
        with options.log.open("a") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        carry_out(options)
        status = 0
    except KeyboardInterrupt:
        pass
    except Exception as error:
        message = explain(error)
        text = f"scenecap: {message}\n" if message else traceback.format_exc()
        print(text, file=console, flush=True)
        print(text, flush=True)
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)  # unloading torch politely takes half a second a job


if __name__ == "__main__":
    main()
