"""Every setting of a stage, with the papers' values as defaults.

These are plain dataclasses, so that models and training import without pydantic; `config.py`
validates them, bounds included. docs/configuration.md says what each one means.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal


def at_least(bound: float, default: Any) -> Any:
    return field(default=default, metadata={"ge": bound})


def positive(default: Any) -> Any:
    return field(default=default, metadata={"gt": 0})


def share(default: float) -> Any:
    return field(default=default, metadata={"ge": 0, "lt": 1})


class Strict:
    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }


@dataclass(frozen=True)
class Schedule(Strict):
    epochs: float = positive(50)
    min_steps: int = at_least(0, 0)
    batch_size: int = positive(512)
    learning_rate: float = positive(5e-4)
    rounds: int | None = positive(None)
    decay: float = field(default=0.9, metadata={"gt": 0, "le": 1})
    warmup: float = share(0)
    weight_decay: float = at_least(0, 0)
    clip: float = positive(5)
    average: float = share(0)


@dataclass(frozen=True)
class Scenes(Strict):
    train: int = positive(2000)
    val: int = at_least(2, 100)
    test: int = at_least(2, 200)
    annotated: int = at_least(20, 1500)
    seed: int = at_least(0, 0)


@dataclass(frozen=True)
class Words(Strict):
    glove: str | None = None
    min_count: int = positive(5)
    max_length: int = positive(16)
    counted_in: Literal["train", "labelled"] = "train"


@dataclass(frozen=True)
class Detector(Strict):
    kind: Literal["detr", "faster-rcnn"] = "detr"
    architecture: str = "facebook/detr-resnet-50"
    weights: str | None = None
    classes: str | None = None
    short_side: int = at_least(32, 480)
    long_side: int = at_least(32, 800)
    threshold: float = share(0.3)
    min_regions: int = positive(10)
    max_regions: int = field(default=36, metadata={"gt": 0, "le": 300})

    def __post_init__(self) -> None:
        if self.min_regions > self.max_regions:
            raise ValueError("min_regions exceeds max_regions")


@dataclass(frozen=True)
class Backbone(Strict):
    name: str = "facebook/dinov2-base"
    side: int = at_least(28, 224)


@dataclass(frozen=True)
class RelationNetwork(Strict):
    hidden: int = positive(512)
    rounds: int = positive(2)
    dropout: float = share(0.2)
    background_weight: float = positive(0.3)


@dataclass(frozen=True)
class Model(Strict):
    encoders: tuple[Literal["regions", "graph", "gcn", "bert", "transformer"], ...] = ("regions",)
    reader: Literal["plain", "graph", "added", "mixture"] = "plain"
    attention: Literal["additive", "multihead"] = "additive"
    decoder: Literal["lstm", "transformer"] = "lstm"
    hidden: int = positive(1024)
    attention_size: int = positive(1024)
    word_size: int = positive(1024)
    graph_size: int = positive(512)
    width: int = positive(512)
    layers: int = positive(6)
    heads: int = positive(8)
    dropout: float = share(0.5)
    layer_dropout: float = share(0.1)
    pretrained_words: bool = True
    shuffle_edges: bool = False

    def __post_init__(self) -> None:
        single = [name for name in self.encoders if name != "graph"]
        if self.reader == "graph":
            if len(single) != 1 or self.encoders[1:] != ("graph",):
                raise ValueError("the graph reader needs two encoders, the second being graph")
        elif len(single) != len(self.encoders):
            raise ValueError("the graph encoder needs the graph reader")
        elif len(single) != (needed := 1 if self.reader == "plain" else 2):
            raise ValueError(f"the {self.reader} reader needs {needed} encoder(s)")
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")

    @property
    def reads_graph(self) -> bool:
        return bool({"graph", "gcn"} & set(self.encoders))

    def essential(self) -> "Model":
        """With the settings that these parts ignore reset, so that they rerun nothing."""
        layered = self.decoder == "transformer" or {"bert", "transformer"} & set(self.encoders)
        multihead = self.attention == "multihead"
        used = {
            "hidden": self.decoder == "lstm",
            "word_size": self.decoder == "lstm",
            "attention_size": not multihead or self.reader == "graph",
            "graph_size": "graph" in self.encoders,
            "width": layered or multihead or "gcn" in self.encoders,
            "heads": layered or multihead,
            "layers": layered,
            "layer_dropout": layered,
            "shuffle_edges": self.reads_graph,
        }
        return replace(self, **{key: getattr(Model, key) for key in used if not used[key]})


@dataclass(frozen=True)
class Contrast(Strict):
    enabled: bool = False
    drop_nodes: bool = True
    drop_edges: bool = True
    mask_attributes: bool = True
    mask_objects: bool = True
    drop_rate: float = share(0.15)
    mask_rate: float = share(0.2)
    freeze_words: bool = True
    projector: bool = True
    projection: int = positive(512)
    dropout: float = share(0.5)
    length: int = positive(16)
    queue: int = positive(131072)
    momentum: float = share(0.99)
    temperature: float = positive(0.07)
    training: Schedule = Schedule(epochs=80)


@dataclass(frozen=True)
class Masked(Strict):
    mim: bool = True
    mrm: bool = True
    training: Schedule = Schedule(epochs=20, batch_size=64, learning_rate=2e-4, warmup=0.05)


@dataclass(frozen=True)
class Finetune(Strict):
    label_smoothing: float = share(0)
    training: Schedule = Schedule()


@dataclass(frozen=True)
class SelfCritical(Strict):
    enabled: bool = False
    baseline: Literal["greedy", "mean"] = "mean"
    samples: int = positive(5)
    temperature: float = positive(1)
    neighbours: int = at_least(0, 0)
    unseen_penalty: float = at_least(0, 0)
    training: Schedule = Schedule(epochs=30, batch_size=10, learning_rate=1e-4, decay=0.955)

    def __post_init__(self) -> None:
        if self.baseline == "mean" and self.samples < 2:
            raise ValueError("the mean baseline needs two samples or more")


@dataclass(frozen=True)
class Decoding(Strict):
    beam_size: int = positive(3)
    validation_images: int | None = at_least(2, None)
