rule check_spice:
    """Try SPICE before any captioner is trained."""
    input:
        needs("check_spice"),
    output:
        "results/store/check_spice/{job}/job.json",
    log:
        "results/logs/check_spice/{job}.log",
    conda:
        ENVIRONMENT
    shell:
        call("evaluation.java:check_spice", "check_spice")


rule pretrain_bert:
    """Pre-train Region BERT by MIM and MRM."""
    input:
        needs("pretrain_bert"),
    output:
        "results/store/pretrain_bert/{job}/job.json",
    log:
        "results/logs/pretrain_bert/{job}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("training.stages:pretrain_bert", "pretrain_bert", devices=settings.compute.devices)


rule pretrain:
    """Pre-train a captioner by contrast, without captions."""
    input:
        needs("pretrain"),
    output:
        "results/store/pretrain/{job}/job.json",
    log:
        "results/logs/pretrain/{job}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("training.stages:pretrain", "pretrain", devices=settings.compute.devices)


rule finetune:
    """Train by cross-entropy on a share of the labels."""
    input:
        needs("finetune"),
    output:
        "results/store/finetune/{job}/job.json",
    log:
        "results/logs/finetune/{job}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("training.stages:finetune", "finetune", devices=settings.compute.devices)


rule scst:
    """Train self-critically from the best cross-entropy weights."""
    input:
        needs("scst"),
    output:
        "results/store/scst/{job}/job.json",
    log:
        "results/logs/scst/{job}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("training.stages:self_critical", "scst", devices=settings.compute.devices)
