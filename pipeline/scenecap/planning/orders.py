"""What the Snakefile calls. Each job is written down as an order: its inputs and arguments.

Rules read orders, not the config, so a cluster node needs no plan of its own, and editing the
config during a run does not change jobs that are waiting.
"""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scenecap.config import Config, as_data, load_config
from scenecap.errors import InputError, explain
from scenecap.files import PACKAGE, read_json, write_text
from scenecap.planning.job import RECEIPT, STORE, Job
from scenecap.planning.stages import SCRATCH, with_graphs
from scenecap.planning.views import Views

ORDERS = SCRATCH / "orders"
PATH_KEYS = {"captions", "images", "features", "boxes", "files", "glove", "weights", "classes"}
PATH_KEYS |= {"copy", "results", "spice"}


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(f"scenecap: {explain(error) or error}", file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake would bury any exception, even SystemExit, in a traceback


def check_files(data: Any, where: str = "", is_path: bool = False) -> None:
    data = as_data(data)
    if isinstance(data, Mapping):
        for key, value in data.items():
            names_file = key in PATH_KEYS or where == "dataset.splits"
            check_files(value, f"{where}.{key}".lstrip("."), names_file)
    elif isinstance(data, list | tuple):
        for value in data:
            check_files(value, where, is_path)
    elif is_path and isinstance(data, str) and not data.startswith(("generated:", "download:")):
        path = Path(data).expanduser()
        if not path.exists():
            raise InputError(
                f"{where} names {data}, which does not exist (looked from {Path.cwd()})."
            )
        if where.endswith("images") and not path.is_dir():
            raise InputError(f"{where} names {data}, which is not a folder.")


def view_record(view: Path) -> Path:
    """Holds the digest of the job that last wrote a view."""
    return STORE / "views" / "%".join(view.parts)


class Orders:
    def __init__(self, given: Mapping[str, Any], check_tools: bool) -> None:
        own = Path("config.yaml")
        with plain_errors():
            self.config: Config = load_config(given, own if own.exists() else PACKAGE / own)
            check_files(self.config)
        self.views = Views(self.config, check_tools)
        self._written: set[Path] = set()
        self._planned: dict[tuple[Any, ...], Job] = {}

    def plan(self, view: str, *key: Any) -> Job:
        """A view's job, with orders written for it and for all that it needs."""
        if (view, *key) not in self._planned:
            with plain_errors():
                job = self._planned[view, *key] = getattr(self.views, view)(*key)
                jobs = list(job.ancestry(self._written))
                for own in jobs:
                    self._write(with_graphs(own, jobs))
        return self._planned[view, *key]

    def _write(self, job: Job) -> None:
        views = [job, *job.also_writes] if job.view else []
        order = {
            "out": str(job.out),
            "inputs": [str(need.target) for need in job.needs],
            "arguments": job.plain_arguments(),
            "views": {str(view_record(view.out)): view.digest for view in views},
        }
        path, text = self.path(job.stage, job.name), json.dumps(order)
        if not (path.exists() and path.read_text() == text):
            write_text(path, text)

    @staticmethod
    def path(stage: str, name: str) -> Path:
        return ORDERS / stage / f"{name}.json"

    def inputs(self, stage: str, name: str) -> list[str]:
        if not (path := self.path(stage, name)).exists():
            with plain_errors():
                raise InputError(f"No table has planned {stage}/{name}. Ask for a table or a run.")
        return self._unless_finished(stage, name, read_json(path)["inputs"])

    def parts(self, stage: str, name: str) -> list[str]:
        count = self.config.compute.shards
        files = [f"{STORE}/{stage}/{name}/parts/{index}-of-{count}" for index in range(count)]
        return self._unless_finished(stage, name, files)

    @staticmethod
    def _unless_finished(stage: str, name: str, inputs: list[str]) -> list[str]:
        """A finished job needs nothing made for it. Or Snakemake would redo it whenever one of
        its inputs was deleted and rebuilt for another job."""
        finished = (STORE / stage / name / RECEIPT).exists()
        return list(filter(os.path.exists, inputs)) if finished else inputs

    def view_inputs(self, job: Job) -> list[str]:
        """A view of other settings, or of deleted work, also gets an input newer than itself."""
        inputs, record = [need.target for need in job.needs], view_record(job.out)
        current = record.exists() and record.read_text() == job.digest
        if job.out.exists() and not (current and all(map(Path.exists, inputs))):
            inputs.append(self.path(job.stage, job.name))
            newer = max(job.out.stat().st_mtime + 1e-3, inputs[-1].stat().st_mtime)
            os.utime(inputs[-1], (newer, newer))
        return list(map(str, inputs))


def package_path() -> Path:
    """A folder that holds scenecap alone, for the PYTHONPATH of a job in a conda environment."""
    link = SCRATCH / "python" / "scenecap"
    link.parent.mkdir(parents=True, exist_ok=True)
    if link.resolve() != PACKAGE.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(PACKAGE.resolve())
    return link.parent
