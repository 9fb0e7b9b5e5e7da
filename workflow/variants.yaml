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

# The best captioner that few labels buy. It brings its own sizes and schedules.
best:
  backbone: &dino {name: facebook/dinov2-small}
  words: {glove: null, counted_in: labelled, min_count: 2, max_length: 20}
  model: {hidden: 256, attention_size: 64, word_size: 128, dropout: 0.4}
  finetune:
    training:
      {epochs: 16, min_steps: 120, batch_size: 16, learning_rate: 0.006, rounds: 6, decay: 0.75, average: 0.97}
  scst:
    enabled: true
    baseline: mean
    samples: 6
    temperature: 1
    neighbours: 64
    unseen_penalty: 0.005
    training:
      {epochs: 3, min_steps: 400, batch_size: 32, learning_rate: 0.002, rounds: 4, decay: 0.65, average: 0.98}

# The steps on the way to it.
updown-dino: {backbone: *dino}
sgcl-dino: {like: sgcl, backbone: *dino}
best-xe: {like: best, scst: {enabled: false}}
best-labelled-only: {like: best, scst: {neighbours: 0}}
best-no-penalty: {like: best, scst: {unseen_penalty: 0}}
