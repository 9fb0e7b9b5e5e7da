"""SGCL's four augmentations (§4.2), drawn for a whole batch at once."""

from dataclasses import replace

import torch
from torch import Tensor

from scenecap.models.batch import Images
from scenecap.settings import Contrast


def survivors(mask: Tensor, rate: float) -> Tensor:
    """Drop each true entry of (B, N) with probability `rate`, but never a row's last."""
    draws = torch.rand(mask.shape, device=mask.device) * mask
    return mask & ((draws >= rate) | (draws == draws.amax(1, keepdim=True)))


def augment(images: Images, options: Contrast) -> Images:
    if options.mask_objects:
        kept = survivors(images.mask, options.mask_rate)
        images = replace(images, features=images.features * kept[..., None])
    if not images.graph:
        return images
    graph = replace(images.graph)
    if options.drop_nodes:
        graph.node_mask = survivors(graph.node_mask, options.drop_rate)
        ends_kept = graph.node_mask.gather(1, graph.ends.flatten(1)).view_as(graph.ends)
        graph.edge_mask = graph.edge_mask & ends_kept.all(-1)
    if options.drop_edges:
        draws = torch.rand(graph.edge_mask.shape, device=graph.ends.device)
        graph.edge_mask = graph.edge_mask & (draws >= options.drop_rate)
    if options.mask_attributes:
        graph.nodes = graph.nodes * survivors(graph.node_mask, options.mask_rate)[..., None]
        kept = torch.rand(graph.edge_mask.shape, device=graph.ends.device) >= options.mask_rate
        graph.edges, graph.predicates = graph.edges * kept[..., None], graph.predicates * kept
    return replace(images, graph=graph)
