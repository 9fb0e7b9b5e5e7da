"""The few operations on which speed hangs: matrix products, attention scores and dropout.

On x86 CPUs torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors.
oneDNN, also inside torch, does not, and can keep a weight packed between calls. On a GPU
everything here is torch's ordinary kernel.
"""

import ctypes
import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
MIN_WEIGHTS = 2**15
"""A smaller product costs less than setting oneDNN up for it."""


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def mixed_precision(device: torch.device) -> torch.autocast:
    # With its cache, a weight first used without gradients, as in sampling, would get none later.
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device), cache_enabled=False)


def tune_process() -> None:
    """Process-wide settings, for programs of our own to call."""
    torch.set_flush_denormal(True)  # Adam's moments and softmax's tails are slow to compute with
    torch.backends.cudnn.allow_tf32 = False  # features must not depend on the device
    # Or glibc returns large tensors to the kernel, only to fault them in again next step.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)


def suits_onednn(weight: Tensor) -> bool:
    plain = weight.is_cpu and weight.dtype == torch.float32
    return ONEDNN and plain and weight.numel() >= MIN_WEIGHTS


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, outside autograd."""
    if weight.is_mkldnn or (suits_onednn(weight) and x.numel()):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return F.linear(x, weight, bias)


def weight_gradient(x: Tensor, gradient: Tensor) -> Tensor:
    return product(gradient.reshape(-1, gradient.shape[-1]).T, x.reshape(-1, x.shape[-1]).T)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, known: Callable[[], Tensor] | None
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        return known() if known else product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias, _ = ctx.needs_input_grad
        return (
            product(gradient, weight.T) if for_x else None,
            weight_gradient(x, gradient) if for_weight else None,
            gradient.reshape(-1, gradient.shape[-1]).sum(0) if for_bias else None,
            None,
        )


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, known: Callable[[], Tensor] | None = None
) -> Tensor:
    """`F.linear` on the faster kernel. `known` gives the result, if it was computed before."""
    reusable = known and not torch.is_autocast_enabled(x.device.type)  # `_Product` is float32
    if reusable or (suits_onednn(weight) and x.numel()):
        return _Product.apply(x, weight, bias, known)
    return F.linear(x, weight, bias)


class Linear(nn.Linear):
    """`nn.Linear` on the faster kernel. Without gradients it keeps its weight packed."""

    _packed: Tensor | None = None
    _packed_from = (0, 0)

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not x.numel():
            return linear(x, self.weight, self.bias)
        return product(x, self.packed(), self.bias)

    def packed(self) -> Tensor:
        if not suits_onednn(weight := self.weight):
            return weight
        state = (weight.data_ptr(), weight._version)
        if self._packed is None or self._packed_from != state:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 64)
            self._packed_from = state
        return self._packed


class _Tape(torch.autograd.Function):
    """Stands between a weight and all its uses, so its backward runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, tape: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.tape = tape
        ctx.set_materialize_grads(False)
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, None]:
        inputs, gradients = (torch.cat(side) for side in zip(*ctx.tape, strict=True))
        ctx.tape.clear()
        return weight_gradient(inputs.to(gradients.dtype), gradients), None


class _TapedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, _: Tensor, layer: "StepLinear") -> Tensor:
        ctx.save_for_backward(x)
        ctx.tape, ctx.weight = layer.tape, layer.step_weight
        return product(x, layer.packed() if x.is_cpu else ctx.weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        ctx.tape.append((ctx.saved_tensors[0].flatten(0, -2), gradient.flatten(0, -2)))
        return product(gradient, ctx.weight.to(gradient.dtype).T), None, None


class StepLinear(Linear):
    """A bias-free layer used at every word. After `record`, its weight's gradient is one
    product over all the steps, instead of one product and one sum for each."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        self.token: Tensor | None = None

    def record(self) -> None:
        device = self.weight.device.type
        reduced = torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if reduced else self.weight.dtype
        self.step_weight = self.weight.detach().to(dtype)
        self.tape: list[tuple[Tensor, Tensor]] = []
        self.token = _Tape.apply(self.weight, self.tape)

    def forward(self, x: Tensor) -> Tensor:
        if self.token is None or not torch.is_grad_enabled():
            return super().forward(x)
        return _TapedProduct.apply(x, self.token, self)


class _Densify(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor) -> Tensor:
        return table.view_as(table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.to_dense()


def step_lookup(table: Tensor) -> Callable[[Tensor], Tensor]:
    """An embedding used at every word. Its gradient is made dense once, not at each step."""
    return partial(F.embedding, weight=_Densify.apply(table), sparse=table.is_cpu)


def tanh_scores(x: Tensor, weight: Tensor) -> Tensor:
    """`tanh(x) @ weight` up to a constant, which a softmax ignores: tanh(x) = 2σ(2x) − 1.
    It overwrites `x`."""
    if x.is_cpu and x.dtype == torch.float32:  # MKL's tanh can be ten times slower than this
        return x.mul_(2).sigmoid_() @ (2 * weight)
    return x.tanh_() @ weight


def dropout(x: Tensor, rate: float) -> Tensor:
    if not x.is_cpu:
        return F.dropout(x, rate)
    # torch's CPU dropout draws one number an element; each 64-bit draw here serves four.
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    keep = draws.view(torch.int16)[: x.numel()].view(x.shape) >= round((rate - 0.5) * 2**16)
    return x * keep.view(torch.uint8).to(x.dtype).mul_(1 / (1 - rate))


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training and self.p else x
