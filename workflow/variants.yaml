# A variant is a set of overrides on the config; `like` starts from another variant.
# Any name followed by -scst is that variant after self-critical training.

# Baselines
updown: {}
transformer:
  model: {encoders: [transformer], decoder: transformer, attention: multihead}
  finetune: {training: {warmup: 0.05}}
c-gat:
  model: {encoders: [regions, graph], reader: graph}
c-gat-shuffled: {like: c-gat, model: {shuffle_edges: true}}

# SGCL. The letters name the augmentations kept: Nodes, Edges, Attributes, Object features.
sgcl: {like: c-gat, contrast: {enabled: true}}
sgcl-shuffled: {like: sgcl, model: {shuffle_edges: true}}
sgcl-o: {like: sgcl, contrast: {drop_nodes: false, drop_edges: false, mask_attributes: false}}
sgcl-none: {like: sgcl-o, contrast: {mask_objects: false}}
sgcl-n+o: {like: sgcl-o, contrast: {drop_nodes: true}}
sgcl-e+o: {like: sgcl-o, contrast: {drop_edges: true}}
sgcl-a+o: {like: sgcl-o, contrast: {mask_attributes: true}}
sgcl-unfrozen: {like: sgcl, contrast: {freeze_words: false}}
sgcl-random-words: {like: sgcl-unfrozen, model: {pretrained_words: false}}
sgcl-no-projector: {like: sgcl, contrast: {projector: false}}
sgcl-dropout-10: {like: sgcl, contrast: {dropout: 0.1}}
sgcl-dropout-20: {like: sgcl, contrast: {dropout: 0.2}}
sgcl-dropout-30: {like: sgcl, contrast: {dropout: 0.3}}
sgcl-dropout-40: {like: sgcl, contrast: {dropout: 0.4}}
sgcl-dropout-50: {like: sgcl, contrast: {dropout: 0.5}}
sgcl-dropout-60: {like: sgcl, contrast: {dropout: 0.6}}

# EIVRN
eivrn-lstm:
  model: {encoders: [gcn, bert], reader: mixture}
  relations: {model: motifs}
eivrn-transformer:
  like: eivrn-lstm
  model: {decoder: transformer}
  finetune: {training: {warmup: 0.05}}
eivrn-added: {like: eivrn-lstm, model: {reader: added}}
evrn: {like: eivrn-lstm, model: {encoders: [gcn], reader: plain}}
evrn-shuffled: {like: evrn, model: {shuffle_edges: true}}
ivrn: {like: eivrn-lstm, model: {encoders: [bert], reader: plain}}
ivrn-base: {like: ivrn, masked: {mim: false, mrm: false}}
ivrn-mrm: {like: ivrn, masked: {mim: false}}
ivrn-mim: {like: ivrn, masked: {mrm: false}}

# The best captioner that few labels buy; docs/results.md shows what each ingredient adds.
updown-dino: {backbone: {name: facebook/dinov2-small}}
best:
  like: updown-dino
  words: {counted_in: labelled, min_count: 2}
  model: {whole_image: true}
  scst: {enabled: true, neighbours: 64}
