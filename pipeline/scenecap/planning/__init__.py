"""From a config to the jobs that Snakemake runs. Nothing here imports torch."""
