"""AdamW with gradient clipping, in one pass over the weights.

It calls torch's fused kernel directly. `torch.optim.AdamW` would import torch's compiler, which
takes half a second of every job.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from scenecap.settings import Schedule


class Adam:
    def __init__(self, weights: Iterable[Tensor], schedule: Schedule) -> None:
        self.weights, self.schedule = list(weights), schedule
        self.state = [
            {
                "step": weight.new_zeros(()),
                "exp_avg": torch.zeros_like(weight),
                "exp_avg_sq": torch.zeros_like(weight),
            }
            for weight in self.weights
        ]

    @torch.no_grad()
    def step(self, rate: float, count: Tensor | float) -> Tensor:
        """Use up the gradients, which are sums over `count` terms. Returns their mean's norm."""
        pairs = zip(self.weights, self.state, strict=True)
        used = [(weight, weight.grad, own) for weight, own in pairs if weight.grad is not None]
        weights, gradients, state = zip(*used, strict=True)
        flat = [gradient.reshape(-1) for gradient in gradients]
        norm = torch.stack([gradient.dot(gradient) for gradient in flat]).sum().sqrt() / count
        adamw(
            list(weights),
            list(gradients),
            [own["exp_avg"] for own in state],
            [own["exp_avg_sq"] for own in state],
            [],
            [own["step"] for own in state],
            fused=True,
            grad_scale=count * (norm / self.schedule.clip).clamp(min=1),
            lr=rate,
            weight_decay=self.schedule.weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        for weight in weights:
            weight.grad = None
        # The kernel does not mark the weights as changed, which `Linear.packed` goes by.
        torch.autograd.graph.increment_version(weights)
        return norm
