"""Making a frozen network faster without changing what it computes."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from scenecap.kernels import ONEDNN, Linear


class _PackedConvolution(nn.Module):
    """Saves oneDNN from rearranging the weight at every call."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.bias, self.activation = convolution.bias, getattr(convolution, "activation", None)
        self.shape = (
            convolution.padding,
            convolution.stride,
            convolution.dilation,
            convolution.groups,
        )
        self.packed = torch.ops.mkldnn._reorder_convolution_weight(convolution.weight, *self.shape)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.ops.mkldnn._convolution_pointwise(
            x, self.packed, self.bias, *self.shape, "none", [], ""
        )
        return self.activation(x) if self.activation else x


def _fold(convolution: nn.Conv2d, norm: nn.Module) -> None:
    statistics = norm.state_dict()
    convolution.weight, convolution.bias = nn.utils.fuse_conv_bn_weights(
        convolution.weight,
        convolution.bias,
        statistics["running_mean"],
        statistics["running_var"],
        getattr(norm, "eps", 1e-5),
        statistics["weight"],
        statistics["bias"],
    )


@torch.no_grad()
def freeze(network: nn.Module, device: torch.device) -> None:
    """Fold each batch norm into its convolution, go channels-last and pack the weights."""
    for module in list(network.modules()):
        if type(module) is nn.Linear:
            module.__class__ = Linear
        if isinstance(module, nn.Conv2d) and hasattr(getattr(module, "norm", None), "running_var"):
            _fold(module, module.get_submodule("norm"))  # detectron2 keeps it inside
            delattr(module, "norm")
            module.__dict__["norm"] = None
        for (_, first), (name, second) in pairwise(list(module.named_children())):
            if isinstance(first, nn.Conv2d) and hasattr(second, "running_var"):
                _fold(first, second)
                setattr(module, name, nn.Identity())
    network.eval().requires_grad_(False).to(device)
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if isinstance(child, nn.Conv2d) and child.in_channels > 3:
                child.weight.data = child.weight.contiguous(memory_format=torch.channels_last)
                if ONEDNN and device.type == "cpu":
                    setattr(module, name, _PackedConvolution(child))
