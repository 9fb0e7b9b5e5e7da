# scenecap: photographs and few captions to a trained captioner and result tables.
# The settings are in config.yaml, or in a preset given with --configfile.


include: "workflow/main.smk"


rule all:
    input:
        "results/table1.csv",
