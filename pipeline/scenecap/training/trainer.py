"""The one training loop: schedule, precision, devices, model selection and exact resumption."""

import json
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn

from scenecap.errors import InputError
from scenecap.files import write_record
from scenecap.kernels import mixed_precision
from scenecap.progress import progress
from scenecap.settings import Schedule
from scenecap.training import devices
from scenecap.training.adam import Adam
from scenecap.weights import read_weights, save_weights

CHECKPOINT_SECONDS = float(os.environ.get("SCENECAP_CHECKPOINT_SECONDS", 120))
CHECK_EVERY = 10
"""Steps between looks at the loss; each look makes a GPU wait."""


class Loss(NamedTuple):
    """A sum of `terms` terms. The trainer minimises their mean over all pieces and devices."""

    total: Tensor
    terms: int = 1


class Objective(nn.Module, ABC):
    """Something to learn. `model` is the part worth keeping; `size` counts the examples."""

    model: nn.Module
    size: int
    selects = True
    """Whether the score of `validate` picks the weights, or is only logged."""
    divisible = False
    """Whether examples are independent, so that a large batch can go through in pieces."""

    @abstractmethod
    def load(self, examples: np.ndarray, rng: np.random.Generator) -> Any:
        """A batch. This runs ahead in another thread, so it draws only from `rng`."""

    @abstractmethod
    def forward(self, batch: Any) -> Loss: ...

    def validate(self) -> float | None:
        """A score to maximise. Without one, the last weights are kept."""
        return None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


@dataclass
class Position:
    """Data order and random state follow from the seed and the step, so this is all of them."""

    step: int = 0
    loss_sum: float = 0
    history: list[dict[str, Any]] = field(default_factory=list)


@lru_cache(maxsize=2)
def _epoch_order(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)


class Trainer:
    def __init__(self, objective: Objective, schedule: Schedule, seed: int) -> None:
        self.device = devices.join()
        self.objective, self.schedule, self.seed = objective.to(self.device), schedule, seed
        self.batch_size = min(schedule.batch_size, objective.size)
        if self.batch_size < devices.world_size():
            raise InputError(f"A batch of {self.batch_size} cannot be shared by more devices.")
        self.steps_per_epoch = objective.size // self.batch_size
        self.steps = max(schedule.min_steps, math.ceil(schedule.epochs * self.steps_per_epoch))
        self.rounds = min(schedule.rounds or math.ceil(schedule.epochs), self.steps)
        self.parameters = [weight for weight in objective.parameters() if weight.requires_grad]
        self.optimiser = Adam(self.parameters, schedule)
        self.loss: nn.Module = objective
        if devices.world_size() > 1:
            self.loss = nn.parallel.DistributedDataParallel(
                objective, find_unused_parameters=True, broadcast_buffers=False
            )
        self.position = Position()
        self.best: dict[str, Tensor] = {}
        self.average = [w.detach().clone() for w in self.parameters] if schedule.average else []

    def load(self, step: int) -> list[Any]:
        """This device's share of a step's batch, in pieces that fit its memory."""
        epoch, index = divmod(step, self.steps_per_epoch)
        order = _epoch_order(self.objective.size, self.seed, epoch)
        examples = order[index * self.batch_size :][: self.batch_size]
        rng = np.random.default_rng([self.seed, step, devices.rank(), 1])
        own = examples[devices.rank() :: devices.world_size()]
        most = devices.capacity(sum(map(torch.numel, self.parameters)))
        count = math.ceil(len(own) / most) if self.objective.divisible else 1
        return [self.objective.load(piece, rng) for piece in np.array_split(own, count)]

    def _backward(self, piece: Any, last: bool) -> Loss:
        """Devices exchange gradients only after their last piece."""
        waiting: AbstractContextManager[None] = nullcontext()
        if isinstance(self.loss, nn.parallel.DistributedDataParallel) and not last:
            waiting = self.loss.no_sync()
        with waiting:
            with mixed_precision(self.device):
                total, terms = self.loss(piece)
            total.backward()
        return Loss(total.detach().float(), terms)

    def update(self, pieces: list[Any]) -> Tensor:
        """One step of the optimiser. Returns the loss and the gradient's norm."""
        step, schedule = self.position.step, self.schedule
        seed = int(
            np.random.SeedSequence([self.seed, step, devices.rank(), 2]).generate_state(1)[0]
        )
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        warm = min(1, (step + 1) / max(1, schedule.warmup * self.steps))
        rate = schedule.learning_rate * warm * schedule.decay ** (step * self.rounds // self.steps)
        losses = [self._backward(piece, piece is pieces[-1]) for piece in pieces]
        # DDP averages the devices' gradients, so their counts are averaged too.
        count = devices.average(sum(loss.terms for loss in losses), self.device)
        norm = self.optimiser.step(rate, count)
        if self.average:
            keep = min(schedule.average, (step + 1) / (step + 10))
            torch._foreach_lerp_(self.average, [w.detach() for w in self.parameters], 1 - keep)
        self.position.step += 1
        return torch.stack([torch.stack([loss.total for loss in losses]).sum() / count, norm])

    def fit(self, out: Path) -> None:
        """Train, resuming from `out` if it can, and leave the best weights in `objective.model`."""
        from torch.utils.tensorboard import SummaryWriter

        checkpoint = out / "checkpoint.safetensors"
        if checkpoint.exists():
            self._resume(checkpoint)
        else:
            self._end_round()
        position, leader = self.position, devices.rank() == 0
        board = SummaryWriter(out / "tensorboard", purge_step=position.step) if leader else None
        steps = range(position.step, self.steps)
        saved, waited, recent = time.monotonic(), 0.0, []
        began = saved
        with ThreadPoolExecutor(1) as loader:
            upcoming = loader.submit(self.load, position.step)
            for step in progress(steps, out.parent.name, disable=not leader):
                asked = time.monotonic()
                batch, upcoming = upcoming.result(), loader.submit(self.load, step + 1)
                waited += time.monotonic() - asked
                recent.append(self.update(batch))
                round_over = (step + 1) * self.rounds % self.steps < self.rounds
                if not round_over and position.step % CHECK_EVERY:
                    continue
                self._account(recent)
                if round_over:
                    for name, value in self._end_round().items():
                        if board and name != "step" and value is not None:
                            board.add_scalar(name, value, position.step)
                if board and time.monotonic() - saved > CHECKPOINT_SECONDS:
                    board.flush()
                    self._save(checkpoint)
                    saved = time.monotonic()
        self.objective.model.load_state_dict(self.best)
        self.objective.eval()
        if board:
            board.close()
            save_weights(out / "weights.safetensors", self.best)
            waiting = waited / (time.monotonic() - began)
            write_record(out / "history.json", rounds=position.history, waited_for_data=waiting)

    def _account(self, recent: list[Tensor]) -> None:
        measured = (devices.total(torch.stack(recent)) / devices.world_size()).tolist()
        for offset, (loss, norm) in enumerate(measured, 1 - len(recent)):
            if not math.isfinite(loss + norm):
                step = self.position.step + offset
                cause = (
                    "That is the first step, so the features or starting weights are not finite."
                    if step == 1
                    else f"Training diverged: lower learning_rate ({self.schedule.learning_rate})."
                )
                raise InputError(
                    f"At step {step} the loss is {loss} and its gradient's norm is {norm}. {cause}"
                )
            self.position.loss_sum += loss
        recent.clear()

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        @torch.no_grad()
        def swap() -> None:
            for weight, average in zip(self.parameters, self.average, strict=False):
                held = weight.clone()
                weight.copy_(average)
                average.copy_(held)

        swap()
        yield
        swap()

    def _end_round(self) -> dict[str, Any]:
        """Validate. The starting weights compete too, so a stage never returns worse ones."""
        position, history = self.position, self.position.history
        self.objective.eval()
        with self._averaged(), torch.no_grad():
            score = self.objective.validate()
            ranked = score is not None and self.objective.selects
            if not ranked or all(score > entry["validation"] for entry in history):
                state = self.objective.model.state_dict()
                self.best = {key: value.to("cpu", copy=True) for key, value in state.items()}
        self.objective.train()
        loss = position.loss_sum / (position.step - history[-1]["step"]) if history else None
        position.loss_sum = 0
        history.append({"step": position.step, "loss": loss, "validation": score})
        print(history[-1], flush=True)
        return history[-1]

    def _save(self, checkpoint: Path) -> None:
        groups = {"objective": self.objective.state_dict(), "best": self.best}
        groups["average"] = {str(index): weight for index, weight in enumerate(self.average)}
        groups |= {str(index): moments for index, moments in enumerate(self.optimiser.state)}
        tensors = {f"{name}/{k}": v for name, group in groups.items() for k, v in group.items()}
        save_weights(checkpoint, tensors, position=json.dumps(vars(self.position)))

    def _resume(self, checkpoint: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in read_weights(checkpoint).items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor.clone()
        self.objective.load_state_dict(groups.pop("objective"))
        self.best = groups.pop("best")
        for index, weight in groups.pop("average", {}).items():
            self.average[int(index)].copy_(weight)
        for index, moments in groups.items():
            for name, moment in moments.items():
                self.optimiser.state[int(index)][name].copy_(moment)
        with safe_open(checkpoint, "pt") as file:
            self.position = Position(**json.loads(file.metadata()["position"]))
        self.objective.train()
        print(f"Resuming at step {self.position.step} of {self.steps}.", flush=True)
