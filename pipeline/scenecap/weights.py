"""Weights on disk. No format is read in a way that could run code from the file."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from scenecap.errors import InputError, some
from scenecap.files import atomic

NUMPY_GLOBALS = {"_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"}


class _ArrayUnpickler(pickle.Unpickler):
    """For detectron2's model zoo, whose files are pickled NumPy arrays."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in NUMPY_GLOBALS:
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        if (module, name) in {("collections", "OrderedDict"), ("_codecs", "encode")}:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


def save_weights(path: Path, tensors: Mapping[str, Tensor], **metadata: str) -> None:
    plain = {key: value.detach().cpu().contiguous() for key, value in tensors.items()}
    with atomic(path) as scratch:
        safetensors.torch.save_file(plain, scratch, metadata or None)
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # safetensors hides it from colleagues


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if path.suffix == ".pkl":
            with path.open("rb") as file:
                state = _ArrayUnpickler(file, encoding="latin1").load()
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except (safetensors.SafetensorError, pickle.UnpicklingError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or holds more than plain weights.") from error
    return {
        key: torch.as_tensor(value)
        for key, value in state.get("model", state).items()
        if isinstance(value, Tensor | np.ndarray)
    }


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], source: Path) -> None:
    """Compare keys and shapes ourselves: detectron2's frozen batch norm fills gaps silently."""
    own = module.state_dict()
    faults = {
        "it lacks": own.keys() - state.keys(),
        "it adds": state.keys() - own.keys(),
        "shapes differ in": {
            k for k in own.keys() & state.keys() if own[k].shape != state[k].shape
        },
    }
    if found := [f"{fault} {some(sorted(keys), 3)}" for fault, keys in faults.items() if keys]:
        raise InputError(f"{source} does not fit this model: {'; '.join(found)}.")
    module.load_state_dict(state)
