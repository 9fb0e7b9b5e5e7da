rule relation_examples_part:
    """Pool features for annotated boxes and their unions."""
    input:
        needs("relation_examples"),
    output:
        "results/store/relation_examples/{job}/parts/{part}",
    log:
        "results/logs/relation_examples/{job}.{part}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("training.relations:extract_examples", "relation_examples", devices=1, sharded=True)


rule relation_examples:
    input:
        parts("relation_examples"),
    output:
        "results/store/relation_examples/{job}/job.json",
    log:
        "results/logs/relation_examples/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        call("store:seal", "relation_examples")


rule relation_model:
    """Train IMP or MOTIFS."""
    input:
        needs("relation_model"),
    output:
        "results/store/relation_model/{job}/job.json",
    log:
        "results/logs/relation_model/{job}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call(
            "training.relations:train_relations",
            "relation_model",
            devices=settings.compute.devices,
        )


rule relation_recall:
    """Score the relation models on held-out images."""
    input:
        needs("relation_recall"),
    output:
        "results/store/relation_recall/{job}/job.json",
    log:
        "results/logs/relation_recall/{job}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("evaluation.relations:score_relations", "relation_recall", devices=1)


rule graphs_part:
    """Filter pairs of regions and classify their relations, where regions_part has not."""
    input:
        needs("graphs"),
    output:
        "results/store/graphs/{job}/parts/{part}",
    log:
        "results/logs/graphs/{job}.{part}.log",
    conda:
        ENVIRONMENT
    threads: THREADS
    shell:
        call("graphs.stages:extract_graphs", "graphs", devices=1, sharded=True)


rule graphs:
    input:
        parts("graphs"),
    output:
        "results/store/graphs/{job}/job.json",
    log:
        "results/logs/graphs/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        call("store:seal", "graphs")
