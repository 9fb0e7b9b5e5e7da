"""One training job over several devices. Each function also serves a single process."""

import os

import torch
import torch.distributed as distributed
from torch import Tensor

from scenecap.kernels import default_device

CPU_ACTIVATION_BYTES = 2**30
"""More in one pass gains a CPU no speed."""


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


def capacity(weights: int) -> int:
    """The most images in one forward pass of a captioner with this many weights. At the papers'
    sizes, an image and its five captions hold about one byte of activations for each weight."""
    gpu = torch.cuda.is_available() and torch.cuda.get_device_properties().total_memory // 2
    return max(1, (gpu or CPU_ACTIVATION_BYTES) // weights)


def total(value: Tensor) -> Tensor:
    """The sum over processes, without gradient."""
    value = value.detach().clone()
    if world_size() > 1:
        distributed.all_reduce(value)
    return value


def average(count: int, device: torch.device) -> Tensor | float:
    """The mean of the processes' counts, to divide by: their sum is taken to be 1 at least."""
    if world_size() == 1:
        return max(1, count)
    return total(torch.tensor(count, device=device)).clamp(min=1) / world_size()


def gather(own: Tensor) -> Tensor:
    """Every process's rows, in the order of the global batch, which is dealt out like cards."""
    if world_size() == 1:
        return own
    count = int(total(torch.tensor(len(own), device=own.device)))
    everyone = own.new_zeros(count, *own.shape[1:])
    everyone[rank() :: world_size()] = own
    return total(everyone)
