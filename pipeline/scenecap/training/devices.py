"""One training job over several devices. Each function also serves a single process."""

import os

import torch
import torch.distributed as distributed
from torch import Tensor

from scenecap.kernels import default_device


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def join() -> torch.device:
    """This process's device, after joining torchrun's other processes if there are any."""
    device = default_device()
    if world_size() > 1 and not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def total(value: Tensor) -> Tensor:
    """The sum over processes, without gradient."""
    value = value.detach().clone()
    if world_size() > 1:
        distributed.all_reduce(value)
    return value


def global_mean(summed: Tensor, count: Tensor | int) -> Tensor:
    """This process's term of a mean over the global batch. DDP averages the processes'
    gradients, so the result is the same however unevenly they share the count."""
    if world_size() > 1:
        count = total(torch.as_tensor(count, device=summed.device))
    return summed * world_size() / (count.clamp(min=1) if isinstance(count, Tensor) else count or 1)


def gather(own: Tensor) -> Tensor:
    """Every process's rows, in the order of the global batch, which is dealt out like cards."""
    if world_size() == 1:
        return own
    count = int(total(torch.tensor(len(own), device=own.device)))
    everyone = own.new_zeros(count, *own.shape[1:])
    everyone[rank() :: world_size()] = own
    return total(everyone)
