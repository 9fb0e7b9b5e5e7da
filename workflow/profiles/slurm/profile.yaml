# snakemake --profile workflow/profiles/slurm ...
# Add your slurm_account and slurm_partition to default-resources. Times are in minutes. A job
# that reaches its limit is submitted again and resumes, so the limits need not cover a whole run.
executor: slurm
jobs: 64
latency-wait: 60
retries: 3

default-resources: {mem_mb: 8000, runtime: 120}

# With compute.devices above 1, give the rules that train that many GPUs.
set-resources:
  annotations: {mem_mb: 16000}
  check_spice: &scoring {mem_mb: 16000, runtime: 720}
  scores: *scoring
  table: *scoring
  regions_part: &extraction {gpu: 1, mem_mb: 16000, runtime: 480}
  features_part: *extraction
  graphs_part: *extraction
  relation_examples_part: *extraction
  relation_recall: *extraction
  train_detector: &training {gpu: 1, mem_mb: 32000, runtime: 1440}
  relation_model: *training
  pretrain_bert: *training
  pretrain: *training
  finetune: *training
  scst: *training
