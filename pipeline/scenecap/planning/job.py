"""A job: one stage's arguments, named by a digest of all that its result depends on."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scenecap.files import FORMAT_VERSION

STORE = Path("results/store")
RECEIPT = "job.json"


@dataclass(frozen=True)
class Source:
    """A path among a job's arguments, and what stands for it in the digest."""

    path: Path
    identity: str
    job: "Job | None" = None


def _encode(value: Any, leaf: Callable[[Source], Any]) -> Any:
    if isinstance(value, Job):
        value = value.inside()
    if isinstance(value, Source):
        return leaf(value)
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _encode(item, leaf) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, leaf) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(eq=False)
class Job:
    """`arguments` decide the result. `incidental` ones do not, and jobs among them only come
    first. A job's folder is in the store, unless it is a `view` that users name."""

    stage: str
    label: str
    arguments: dict[str, Any]
    incidental: dict[str, Any] = field(default_factory=dict)
    view: Path | None = None
    also_writes: list["Job"] = field(default_factory=list)

    @cached_property
    def digest(self) -> str:
        content = [FORMAT_VERSION, self.stage, _encode(self.arguments, lambda leaf: leaf.identity)]
        return hashlib.sha256(json.dumps(content, sort_keys=not self.view).encode()).hexdigest()[
            :12
        ]

    @property
    def name(self) -> str:
        return f"{self.label}-{self.digest}"

    @property
    def out(self) -> Path:
        return self.view or STORE / self.stage / self.name

    @property
    def target(self) -> Path:
        """The file by which Snakemake knows that the job is done."""
        return self.view or self.out / RECEIPT

    def inside(self, name: str = "") -> Source:
        return Source(self.out / name, f"{self.digest}/{name}", self)

    def plain_arguments(self) -> dict[str, Any]:
        return dict(_encode(self.arguments | self.incidental, lambda leaf: str(leaf.path)))

    @cached_property
    def needs(self) -> list["Job"]:
        sources: list[Source] = []
        _encode(self.arguments | self.incidental, sources.append)
        return list({s.job.target: s.job for s in sources if s.job}.values())

    def ancestry(self, seen: set[Path]) -> Iterator["Job"]:
        """This job and all that it needs, less those in `seen`, to which it adds."""
        if self.target not in seen:
            seen.add(self.target)
            yield self
            for job in self.needs:
                yield from job.ancestry(seen)
