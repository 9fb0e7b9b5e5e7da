# The papers' experiments: COCO on Karpathy's split, the Visual Genome detector, relation models
# trained on VG150. Sizes and schedules not given here are SGCL's, which are the defaults.
# Downloads about 36 GB. docs/scale.md gives disk and time, and says what has never been run.

downloads:
  coco-train:
    url: http://images.cocodataset.org/zips/train2014.zip
    checksum: md5:0da8c0bd3d6becc4dcb32757491aca88
  coco-val:
    url: http://images.cocodataset.org/zips/val2014.zip
    checksum: md5:a3d79f5ed8d289b7a7554ce06a5782b3
  karpathy:
    url: https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip
    checksum: sha256:4cfd70132527b80933105e5829dc9034eaab9573482e2e680abbab6130244817
  glove:
    url: https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip
    checksum: sha256:6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837
  vg-image-data:
    url: https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/image_data.json.zip
    checksum: sha256:b87a94918cb2ff4d952cf1dfeca0b9cf6cd6fd204c2f8704645653be1163681a
  vg-relationships:
    url: https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/relationships.json.zip
    checksum: sha256:e648867b8087e4aeb10019a959f914e2580909f1c3e50a21b25de8741679182f
  vg-images-1:
    url: https://cs.stanford.edu/people/rak248/VG_100K_2/images.zip
    checksum: sha256:51c682d2721f880150720bb416e0346a4c787e4c55d7f80dfd1bd3f73ba81646
  vg-images-2:
    url: https://cs.stanford.edu/people/rak248/VG_100K_2/images2.zip
    checksum: sha256:99da1a0ddf87011319ff3b05cf9176ffee2731cc3c52951162d9ef0d68e3cfb5
  # We know of no checksum for these three. The detector's keys and shapes are checked instead,
  # and the zip's own CRCs.
  detector:
    url: https://huggingface.co/unc-nlp/frcnn-vg-finetuned/resolve/main/pytorch_model.bin
  detector-classes:
    url: https://raw.githubusercontent.com/peteanderson80/bottom-up-attention/master/data/genome/1600-400-20/objects_vocab.txt
  corenlp:
    url: https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip

dataset:
  name: coco
  images: ["download:coco-train/train2014", "download:coco-val/val2014"]
  captions: download:karpathy/dataset_coco.json

words: {glove: "download:glove/glove.6B.300d.txt"}

detector:
  kind: faster-rcnn
  architecture: visual-genome
  weights: download:detector/pytorch_model.bin
  classes: download:detector-classes/objects_vocab.txt
  short_side: 600
  long_side: 1000
  min_regions: 36
  max_regions: 36

relations:
  annotations:
    format: visual-genome
    files: ["download:vg-relationships/relationships.json", "download:vg-image-data/image_data.json"]
    images: ["download:vg-images-1/VG_100K", "download:vg-images-2/VG_100K_2"]
    held_out: 0.05

# 1% of the labels is two batches an epoch, too few steps to learn from.
finetune: {training: {min_steps: 1000}}

# EIVRN §4.1.3. The baselines of its Table 1 train the same way.
variants:
  updown: &eivrn
    model: {hidden: 1000, attention_size: 512, word_size: 1000}
    finetune:
      training: {epochs: 30, batch_size: 10, learning_rate: 0.0002, decay: 0.93}
    scst: {baseline: greedy}
  transformer: *eivrn
  eivrn-lstm: *eivrn

scoring: {spice: "download:corenlp/stanford-corenlp-full-2015-12-09"}

compute: {shards: 32}
