"""The papers' equations, written as they are printed: everything anew at every word.

Each function takes the fast model's weights, so outputs and gradients can be compared.
"""

import torch
import torch.nn.functional as F
from torch_geometric.utils import scatter, softmax

from scenecap.data.text import START
from scenecap.training.augment import augment


def linear(layer, x):
    return F.linear(x, layer.weight, layer.bias)


def embed(layers, x):
    return F.dropout(linear(layers[0], x), layers[1].p, layers.training)


def mean(values, mask):
    return (values * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def lstm(x, hidden, cell, input_weight, hidden_weight, bias):
    i, f, g, o = (F.linear(x, input_weight, bias) + F.linear(hidden, hidden_weight)).chunk(4, -1)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


def attend(layer, values, mask, query):
    """Up-Down's attention: values (B, N, d), query (B, q) → (B, d)."""
    scores = linear(
        layer.score, (linear(layer.key, values) + linear(layer.query, query)[:, None]).tanh()
    )
    return (scores.masked_fill(~mask[..., None], -torch.inf).softmax(1) * values).sum(1)


def conditional_gat(reader, nodes, relations, graph, context):
    """SGCL Eq. 10, over the batch's list of edges."""
    image, edge = graph.edge_mask.nonzero().T
    subjects, objects = (graph.ends[image, edge] + image[:, None] * nodes.shape[1]).T
    flat, relation = nodes.flatten(0, 1), relations[image, edge]
    messages = torch.cat(
        [
            linear(reader.to_subject, torch.cat([flat[objects], relation], 1)),
            linear(reader.to_object, torch.cat([flat[subjects], relation], 1)),
        ]
    )
    receivers = torch.cat([subjects, objects])
    mixed = linear(reader.receiver_key, flat)[receivers] + linear(reader.message_key, messages)
    mixed = mixed + linear(reader.context, context)[image.repeat(2)]
    alpha = softmax(linear(reader.score, F.leaky_relu(mixed, 0.2)), receivers, num_nodes=len(flat))
    return (flat + F.elu(scatter(alpha * messages, receivers, dim_size=len(flat)))).view_as(nodes)


def sgcl_logits(model, images, length, words=None, copies=1, dropout=None):
    """SGCL Eq. 8 to 13 → (B·copies, length, V). Without `words`, each step reads its last argmax.

    `images` are standardised.
    """
    decoder, reader, (region_encoder, graph_encoder) = (
        model.decoder,
        model.decoder.reader,
        model.encoders,
    )
    dropout = model.dropout.p if dropout is None else dropout

    def repeat(x):
        return x.repeat_interleave(copies, 0)

    graph = type(images.graph)(*map(repeat, vars(images.graph).values()))
    mask, regions = repeat(images.mask), repeat(embed(region_encoder.embed, images.features))
    nodes = embed(graph_encoder.nodes, graph.nodes)
    relations = embed(graph_encoder.edges, graph.edges) + graph_encoder.predicates(graph.predicates)
    from_h2, from_h1 = decoder.first.weight.chunk(2, 1)
    first = torch.cat([from_h2, decoder.from_word.weight, decoder.from_image.weight], 1)
    second = decoder.second.weight.split([reader.size + decoder.size, decoder.size], 1)

    h1 = c1 = h2 = c2 = regions.new_zeros(len(regions), decoder.size)
    word, logits = torch.full((len(regions),), START), []
    for t in range(length):
        w = F.dropout(
            linear(model.word_map, model.word_vectors(word)), model.dropout.p, model.training
        )
        seen = torch.cat([h2, w, mean(regions, mask), mean(nodes, graph.node_mask)], 1)
        h1, c1 = lstm(seen, h1, c1, first, from_h1, decoder.from_image.bias)  # Eq. 8
        x = attend(reader.regions, regions, mask, h1)  # Eq. 9
        context = torch.cat([h1, x], 1)
        g = conditional_gat(reader, nodes, relations, graph, context)  # Eq. 10
        attended = attend(reader.nodes, g, graph.node_mask, context)  # Eq. 11
        h2, c2 = lstm(
            torch.cat([h1, x, attended], 1), h2, c2, *second, decoder.second_bias
        )  # Eq. 12
        logits.append(linear(model.output, F.dropout(h2, dropout, model.training)))  # Eq. 13
        word = logits[-1].argmax(1) if words is None else words[:, t]
    return torch.stack(logits, 1)


def sgcl_cross_entropy(model, images, sentences):
    """The mean loss of `sentences[image][copy]`, all padded to the longest."""
    lines = [torch.tensor(line) for own in sentences for line in own]
    targets = torch.nn.utils.rnn.pad_sequence(lines, batch_first=True, padding_value=-100)
    images = model.standardise(images)
    logits = sgcl_logits(model, images, targets.shape[1], targets.clamp(min=0), len(sentences[0]))
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def sgcl_embedding(branch, images):
    """SGCL Eq. 14 and 17."""
    x = sgcl_logits(branch.captioner, images, branch.length, dropout=branch.dropout.p).mean(1)
    if len(branch.projector):
        x = linear(branch.projector[2], linear(branch.projector[0], x).relu())
    return F.normalize(x)


def info_nce(objective, images, ids):
    """SGCL Eq. 15 and 16, for a queue with room for the batch."""
    options, images = objective.options, objective.model.standardise(images)
    queries = sgcl_embedding(objective.query, augment(images, options))
    with torch.no_grad():
        for key, query in zip(
            objective.key.parameters(), objective.query.parameters(), strict=True
        ):
            key.copy_(options.momentum * key + (1 - options.momentum) * query)
        keys = sgcl_embedding(objective.key, augment(images, options))
        objective.queue = torch.cat([keys, objective.queue[: -len(keys)]])
        objective.owners = torch.cat([ids, objective.owners[: -len(ids)]])
    positive = ((queries * keys).sum(1) / options.temperature).exp()
    negative = (queries @ objective.queue.T / options.temperature).exp()
    counted = (objective.owners >= 0) & (objective.owners != ids[:, None])
    return -(positive / (positive + (negative * counted).sum(1))).log().mean()


def gated_gcn(encoder, features, edges):
    """EIVRN Eq. 2 and 3 for one image. `edges` are (subject, object, label)."""
    outgoing, incoming, own, w_a, w_b = encoder.project.weight.chunk(5)
    v, result = features, []
    for i in range(len(v)):
        neighbours = [(own, i, 0, i, i)]
        neighbours += [(outgoing, o, label, s, o) for s, o, label in edges if s == i]
        neighbours += [(incoming, s, label, s, o) for s, o, label in edges if o == i]
        scores = [
            encoder.gate.weight[0] @ (w_a @ v[s] + w_b @ v[o]).tanh() for *_, s, o in neighbours
        ]
        terms = [w @ v[j] + encoder.labels.weight[label] for w, j, label, _, _ in neighbours]
        result.append((torch.stack(scores).softmax(0) @ torch.stack(terms)).relu())
    return torch.stack(result)


def dynamic_mixture(reader, explicit, implicit, mask, hidden):
    """EIVRN Eq. 6 to 9."""
    x = attend(reader.explicit, explicit, mask, hidden)
    m = attend(reader.implicit, implicit, mask, hidden)
    g = linear(reader.gate, torch.cat([x, m, linear(reader.state, hidden)], 1)).sigmoid()
    return g * x + (1 - g) * m


def detectron2_regions(architecture, weights, short_side, long_side):
    """detectron2's own predictor, then pooling for its boxes: a function of a photograph's path
    that returns boxes in pixels, labels and features."""
    import scenecap.regions.faster_rcnn  # noqa: F401, I001 (it silences detectron2's warnings)
    from detectron2 import model_zoo
    from detectron2.data.detection_utils import read_image
    from detectron2.engine import DefaultPredictor

    cfg = model_zoo.get_config(architecture)
    cfg.MODEL.DEVICE, cfg.MODEL.WEIGHTS = "cuda" if torch.cuda.is_available() else "cpu", ""
    cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST = short_side, long_side
    predictor = DefaultPredictor(cfg)
    model, heads = predictor.model, predictor.model.roi_heads
    model.load_state_dict(torch.load(weights))

    @torch.no_grad()
    def regions(path, most=36):
        picture = read_image(str(path), "BGR")
        found = predictor(picture)["instances"][:most]
        resized = predictor.aug.get_transform(picture).apply_image(picture)
        batch = model.preprocess_image([{"image": torch.tensor(resized).permute(2, 0, 1).float()}])
        maps, boxes = model.backbone(batch.tensor), found.pred_boxes.clone()
        boxes.scale(resized.shape[1] / picture.shape[1], resized.shape[0] / picture.shape[0])
        pooled = heads.box_pooler([maps[level] for level in heads.box_in_features], [boxes])
        return found.pred_boxes.tensor, found.pred_classes, heads.box_head(pooled)

    return regions
