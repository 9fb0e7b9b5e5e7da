# Flickr8k at sizes that suit two cores: DETR regions, and relation models that learn from the
# Visual Relationship Detection data set (Lu et al. 2016). Downloads about 4 GB.
# To use copies on disk, see "Data already on disk" in docs/configuration.md.

downloads:
  flickr8k-images:
    url: https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/Flickr8k_Dataset.zip
    checksum: md5:f18a1e2920de5bd84dae7cf08ec78978
  flickr8k-text:
    url: https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/Flickr8k_text.zip
    checksum: md5:bf6c1abcb8e4a833b7f922104de18627
  glove:
    url: https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip
    checksum: sha256:6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837
  vrd-annotations:
    url: https://cs.stanford.edu/people/ranjaykrishna/vrd/json_dataset.zip
    checksum: md5:654e81f3c581e2cd929567268da8ef66
  vrd-images:
    url: http://imagenet.stanford.edu/internal/jcjohns/scene_graphs/sg_dataset.zip
    checksum: md5:f2ee909ebe04855b2ce8bc9ba4c96a23

dataset:
  name: flickr8k
  images: download:flickr8k-images/Flicker8k_Dataset
  captions: download:flickr8k-text/Flickr8k.token.txt
  splits:
    train: download:flickr8k-text/Flickr_8k.trainImages.txt
    val: download:flickr8k-text/Flickr_8k.devImages.txt
    test: download:flickr8k-text/Flickr_8k.testImages.txt

words: {glove: "download:glove/glove.6B.50d.txt", max_length: 20}

detector: {kind: detr, short_side: 320, min_regions: 10, max_regions: 16}

relations:
  annotations:
    format: vrd
    files:
      - download:vrd-annotations/annotations_train.json
      - download:vrd-annotations/objects.json
      - download:vrd-annotations/predicates.json
    images: download:vrd-images/sg_dataset/sg_train_images
  model: motifs  # for SGCL too, which saves a pass over the photographs
  max_edges: 16
  network: {hidden: 192, dropout: 0.3}
  training: {epochs: 16, batch_size: 16, learning_rate: 0.002, rounds: 8, decay: 0.75, weight_decay: 0.1}

model:
  hidden: 256
  attention_size: 64
  word_size: 128
  graph_size: 64
  width: 192
  layers: 2
  heads: 4
  dropout: 0.4

contrast:
  projection: 128
  length: 8
  queue: 4096
  training: {epochs: 4, batch_size: 128, learning_rate: 0.001}

masked:
  training: {epochs: 3, learning_rate: 0.001}

finetune:
  training:
    {epochs: 5, min_steps: 300, batch_size: 16, learning_rate: 0.006, rounds: 6, decay: 0.75, average: 0.97}

scst:
  temperature: 0.4  # at 1, so short a run only makes captions blander
  training: {epochs: 1, batch_size: 32, learning_rate: 0.0004, rounds: 3, decay: 0.7, average: 0.97}

decoding: {validation_images: 500}

variants:  # Transformer layers need a lower rate
  transformer: &gentler
    finetune: {training: {learning_rate: 0.002}}
    scst: {training: {learning_rate: 0.0002}}
  eivrn-lstm: *gentler

studies:
  table1: {label_percents: [1, 5, 10]}
  eivrn_table1:
    variants: [updown, eivrn-lstm, eivrn-transformer, updown-scst, eivrn-lstm-scst, eivrn-transformer-scst]

compute: {threads: 1, shards: 2}
