# One machine with several GPUs: snakemake --profile workflow/profiles/gpus --resources gpu=4 ...
# `gpu` limits how many jobs start. Each then locks a GPU of its own, with or without a profile.
cores: all
resources: {gpu: 2}

default-resources: {mem_mb: 8000}

# With compute.devices above 1, give the rules that train that many GPUs.
set-resources:
  regions_part: &gpu {gpu: 1, mem_mb: 16000}
  features_part: *gpu
  graphs_part: *gpu
  relation_examples_part: *gpu
  relation_recall: *gpu
  train_detector: *gpu
  relation_model: *gpu
  pretrain_bert: *gpu
  pretrain: *gpu
  finetune: *gpu
  scst: *gpu
