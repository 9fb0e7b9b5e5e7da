"""The whole config: its schema, its layers, and one clear message for each mistake."""

import difflib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from scenecap import settings
from scenecap.errors import InputError, some
from scenecap.files import PACKAGE
from scenecap.settings import Schedule, Strict, at_least, positive, share

METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "cider", "meteor", "rouge_l", "spice")
NAME = r"[A-Za-z0-9][A-Za-z0-9_+-]*"
SELF_CRITICAL = "-scst"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, Field(pattern=f"^{NAME}$")]
Percent = Annotated[float, Field(gt=0, le=100)]
Paths = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Seeds = Annotated[
    tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], BeforeValidator(_listed), Field(min_length=1)
]


@dataclass(frozen=True)
class Dataset(Strict):
    name: str
    captions: Annotated[Paths, Field(min_length=1)]
    images: Paths = ()
    splits: dict[Literal["train", "val", "test"], str] = field(default_factory=dict)
    features: Paths = ()
    boxes: Paths = ()
    generate: settings.Scenes | None = None
    max_lost: float = share(0.05)

    def __post_init__(self) -> None:
        if not (self.images or self.features):
            raise ValueError("give images, or features to import")


@dataclass(frozen=True)
class Download(Strict):
    url: str = field(metadata={"pattern": "^https?://"})
    checksum: str | None = field(default=None, metadata={"pattern": "^(md5|sha256):[0-9a-f]+$"})
    copy: str | None = None


@dataclass(frozen=True)
class Annotations(Strict):
    format: Literal["vrd", "visual-genome", "coco"]
    files: Paths
    images: Annotated[Paths, Field(min_length=1)]
    held_out: float = field(default=0.15, metadata={"gt": 0, "lt": 0.5})

    def __post_init__(self) -> None:
        wanted = {
            "vrd": ["annotations", "objects", "predicates"],
            "visual-genome": ["relationships", "image_data"],
            "coco": ["instances"],
        }[self.format]
        if len(self.files) != len(wanted):
            raise ValueError(f"files must list, in this order: {', '.join(wanted)}")


@dataclass(frozen=True)
class DetectorTraining(Strict):
    annotations: Annotations
    training: Schedule = Schedule(epochs=12, batch_size=8, learning_rate=1e-4, warmup=0.02)


@dataclass(frozen=True)
class Relations(Strict):
    annotations: Annotations | None = None
    model: Literal["imp", "motifs", "spatial"] = "imp"
    max_edges: int = positive(64)
    network: settings.RelationNetwork = settings.RelationNetwork()
    training: Schedule = Schedule(epochs=12, batch_size=16, learning_rate=3e-4, decay=0.8)


@dataclass(frozen=True)
class Recipe(Strict):
    """The settings that a variant may override."""

    words: settings.Words = settings.Words()
    detector: settings.Detector = settings.Detector()
    backbone: settings.Backbone | None = None
    relations: Relations = Relations()
    model: settings.Model = settings.Model()
    contrast: settings.Contrast = settings.Contrast()
    masked: settings.Masked = settings.Masked()
    finetune: settings.Finetune = settings.Finetune()
    scst: settings.SelfCritical = settings.SelfCritical()
    decoding: settings.Decoding = settings.Decoding()

    def lookup(self, dotted: str) -> Any:
        return functools.reduce(getattr, dotted.split("."), self)


@dataclass(frozen=True)
class Outside(Strict):
    results: str
    label_percent: Percent = 100


@dataclass(frozen=True)
class Published(Strict):
    variant: str
    label_percent: Percent
    scores: dict[Literal["bleu4", "cider", "meteor", "rouge_l", "spice"], float]


@dataclass(frozen=True)
class Study(Strict):
    variants: Annotated[tuple[Name, ...], Field(min_length=1)]
    label_percents: Annotated[tuple[Percent, ...], BeforeValidator(_listed), Field(min_length=1)]
    title: str = ""
    control: Name | None = None
    seeds: Seeds | None = None
    switches: dict[Name, str] = field(default_factory=dict)
    x_axis: str = "label_percent"
    outside: dict[str, Outside] = field(default_factory=dict)
    published: tuple[Published, ...] = ()

    def __post_init__(self) -> None:
        if self.control and self.control not in self.variants:
            raise ValueError(f"its control, {self.control}, is not among its variants")
        if self.x_axis not in ("label_percent", *self.switches):
            raise ValueError("x_axis must be label_percent or one of its switches")
        if clash := {*self.outside} & {*self.variants}:
            raise ValueError(f"{some(clash)} names both a variant and an outside system")


@dataclass(frozen=True)
class Cell(Strict):
    variant: Name = "sgcl"
    label_percent: Percent = 100


@dataclass(frozen=True)
class Report(Strict):
    studies: Annotated[tuple[Name, ...], Field(min_length=1)] = ("table1",)
    photographs: int = field(default=12, metadata={"gt": 0, "le": 200})


@dataclass(frozen=True)
class Scoring(Strict):
    spice: str | None = None


@dataclass(frozen=True)
class Compute(Strict):
    """How work is divided. None of it reruns anything."""

    threads: int = positive(8)
    shards: int = positive(1)
    devices: int = at_least(1, 1)


@dataclass(frozen=True, kw_only=True)
class Config(Recipe):
    dataset: Dataset
    downloads: dict[Name, Download] = field(default_factory=dict)
    detector_training: DetectorTraining | None = None
    seeds: Seeds = (0,)
    variants: dict[Name, dict[str, Any]]
    studies: dict[Name, Study]
    export: Cell = Cell()
    report: Report = Report()
    scoring: Scoring = Scoring()
    compute: Compute = Compute()

    def overrides(self, variant: str, trail: tuple[str, ...] = ()) -> dict[str, Any]:
        if variant in trail:
            raise InputError(f"variants: {variant} is like itself, through {some(trail)}.")
        if variant in self.variants:
            own = dict(self.variants[variant])
            parent = own.pop("like", None)
            return merge(self.overrides(str(parent), (*trail, variant)), own) if parent else own
        if variant.endswith(SELF_CRITICAL):
            plain = self.overrides(variant.removesuffix(SELF_CRITICAL), trail)
            return merge(plain, {"scst": {"enabled": True}})
        raise InputError(f"There is no variant {variant}. {_suggest(variant, [*self.variants])}")

    def recipe(self, variant: str) -> Recipe:
        base = {key.name: as_data(getattr(self, key.name)) for key in fields(Recipe)}
        return _validate(Recipe, merge(base, self.overrides(variant)), f"variants.{variant}.")


def as_data(value: Any) -> Any:
    return {k: as_data(v) for k, v in vars(value).items()} if is_dataclass(value) else value


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key; anything else replaces."""
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def _suggest(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, 1)
    return f"Did you mean {close[0]}?" if close else f"Known: {some(known, 40)}."


def _keys_at(kind: Any, location: tuple[int | str, ...]) -> list[str]:
    def dataclass_in(annotation: Any) -> Any:
        inner = filter(None, map(dataclass_in, get_args(annotation)))
        return annotation if is_dataclass(annotation) else next(inner, None)

    for key in location:
        kind = {own.name: dataclass_in(own.type) for own in fields(kind)}.get(str(key)) or kind
    return [own.name for own in fields(kind)]


_adapter = functools.cache(TypeAdapter)


def _validate(kind: Any, data: Mapping[str, Any], prefix: str = "") -> Any:
    try:
        return _adapter(kind).validate_python(data)
    except ValidationError as failure:
        unknown = [e for e in failure.errors() if e["type"] == "unexpected_keyword_argument"]
        error = (unknown or failure.errors())[0]
        *above, last = error["loc"]
        where = prefix + ".".join(map(str, error["loc"]))
        if unknown:
            problem = f"is not a setting. {_suggest(str(last), _keys_at(kind, tuple(above)))}"
        elif error["type"] == "missing":
            problem = "is missing."
        elif error["type"] == "value_error":
            problem = f"is wrong: {error['ctx']['error']}."
        elif error["type"] == "dataclass_type":
            keys = some(_keys_at(kind, error["loc"]))
            problem = f"is {error['input']!r}, but should hold settings: {keys}."
        else:
            problem = f"is {error['input']!r}, but {error['msg'].removeprefix('Input ')}."
        raise InputError(f"{where} {problem}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        data = yaml.load(path.read_bytes(), yaml.CSafeLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold settings, as `key: value`.")
    return data


def load_config(given: Mapping[str, Any], base: Path | None = None) -> Config:
    """The papers' defaults, the built-in variants and studies, `base`, then `given`.

    Settings that name a data set stand alone, so the demo's sizes never leak into a preset.
    """
    folder = PACKAGE / "workflow"
    data = {key.name: as_data(key.default) for key in fields(Recipe)}
    data["variants"] = read_yaml(folder / "variants.yaml")
    data["studies"] = {file.stem: read_yaml(file) for file in sorted(folder.glob("studies/*.yaml"))}
    if base and not (isinstance(given.get("dataset"), Mapping) and "name" in given["dataset"]):
        data = merge(data, read_yaml(base))
    config: Config = _validate(Config, merge(data, given))

    for variant in (*config.variants, config.export.variant):
        config.recipe(variant)
    for name, study in config.studies.items():
        recipes = [config.recipe(variant) for variant in study.variants]
        for dotted in study.switches.values():
            try:
                recipes[0].lookup(dotted)
            except AttributeError:
                raise InputError(f"studies.{name}.switches: {dotted} is not a setting.") from None
    for name in {*config.report.studies} - {*config.studies}:
        raise InputError(
            f"report.studies: {name} is not a study. {_suggest(name, [*config.studies])}"
        )
    return config
