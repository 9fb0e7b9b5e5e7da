rule train_detector:
    """Train Faster R-CNN on annotated boxes."""
    input:
        needs("train_detector"),
    output:
        "results/store/train_detector/{job}/job.json",
    log:
        "results/logs/train_detector/{job}.log",
    conda:
        ENVIRONMENT
    threads: max(2, THREADS)  # everything else waits for it
    shell:
        call(
            "training.detection:train_detector", "train_detector", devices=settings.compute.devices
        )


rule detector:
    """Fetch and check the detector's weights."""
    input:
        needs("detector"),
    output:
        "results/store/detector/{job}/job.json",
    log:
        "results/logs/detector/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        call("regions.extract:prepare_detector", "detector")


rule backbone:
    """Fetch the self-supervised backbone."""
    input:
        needs("backbone"),
    output:
        "results/store/backbone/{job}/job.json",
    log:
        "results/logs/backbone/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        call("regions.extract:prepare_backbone", "backbone")


rule regions_part:
    """Detect regions, pool their features, and make the graphs that are planned on them."""
    input:
        needs("regions"),
    output:
        "results/store/regions/{job}/parts/{part}",
    log:
        "results/logs/regions/{job}.{part}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("graphs.stages:extract_regions", "regions", devices=1, sharded=True)


rule regions:
    input:
        parts("regions"),
    output:
        "results/store/regions/{job}/job.json",
    log:
        "results/logs/regions/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        call("store:seal", "regions")


rule features_part:
    """Pool the same regions from the backbone."""
    input:
        needs("features"),
    output:
        "results/store/features/{job}/parts/{part}",
    log:
        "results/logs/features/{job}.{part}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("regions.extract:extract_features", "features", devices=1, sharded=True)


rule features:
    input:
        parts("features"),
    output:
        "results/store/features/{job}/job.json",
    log:
        "results/logs/features/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        call("store:seal", "features")


rule import_regions:
    """Read features extracted elsewhere."""
    input:
        needs("import_regions"),
    output:
        "results/store/import_regions/{job}/job.json",
    log:
        "results/logs/import_regions/{job}.log",
    conda:
        ENVIRONMENT
    shell:
        call("regions.imported:import_regions", "import_regions")
