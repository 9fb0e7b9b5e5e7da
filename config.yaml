# The demo: drawn scenes and small networks, on the same rules and classes as the real data sets.
# A setting left out has the papers' value. docs/configuration.md lists them all.

dataset:
  name: demo-shapes
  generate: {train: 2000, val: 100, test: 200, annotated: 1500}
  images: generated:images
  captions: generated:captions.json

words: {glove: "generated:glove.txt", max_length: 18}

detector:
  kind: faster-rcnn
  architecture: small
  short_side: 64
  long_side: 64
  threshold: 0.4
  min_regions: 2
  max_regions: 5

detector_training:
  annotations: &annotations
    format: vrd
    files: ["generated:annotations.json", "generated:objects.json", "generated:predicates.json"]
    images: generated:annotated
    held_out: 0.1
  training: {epochs: 5, batch_size: 12, learning_rate: 0.004, warmup: 0.05, rounds: 10, decay: 0.8}

relations:
  annotations: *annotations
  max_edges: 5
  network: {hidden: 48, dropout: 0.05, background_weight: 1}
  training: {epochs: 12, batch_size: 32, learning_rate: 0.005, rounds: 3, decay: 0.5}

model:
  hidden: 64
  attention_size: 32
  word_size: 32
  graph_size: 32
  width: 48
  layers: 2
  heads: 4
  dropout: 0.1

contrast:
  projection: 32
  length: 6
  queue: 1024
  training: {epochs: 4, batch_size: 64, learning_rate: 0.002}

masked:
  training: {epochs: 4, learning_rate: 0.002}

finetune:
  training: {epochs: 8, min_steps: 120, batch_size: 16, learning_rate: 0.01, rounds: 3, decay: 0.6}

scst:
  training: {epochs: 1, batch_size: 16, learning_rate: 0.0005, rounds: 2}

# Drawn shapes need no pretrained backbone, which would be a download.
variants:
  best:
    backbone: null
    model: {hidden: 64, attention_size: 32, word_size: 32, dropout: 0.1}
    scst: {training: {epochs: 1, min_steps: 60}}

compute: {threads: 1, shards: 2}
