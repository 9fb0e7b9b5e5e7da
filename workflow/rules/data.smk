rule download:
    """Fetch, check and unpack one outside file."""
    input:
        needs("download"),
    output:
        "results/store/download/{job}/job.json",
    log:
        "results/logs/download/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        call("data.downloads:download", "download")


rule generate:
    """Draw the built-in data set."""
    input:
        needs("generate"),
    output:
        "results/store/generate/{job}/job.json",
    log:
        "results/logs/generate/{job}.log",
    conda:
        ENVIRONMENT
    shell:
        call("data.scenes:generate", "generate")


rule corpus:
    """Join photographs, captions and splits."""
    input:
        needs("corpus"),
    output:
        "results/store/corpus/{job}/job.json",
    log:
        "results/logs/corpus/{job}.log",
    conda:
        ENVIRONMENT
    shell:
        call("data.corpus:build_corpus", "corpus")


rule vocabulary:
    """Count words and look up their vectors."""
    input:
        needs("vocabulary"),
    output:
        "results/store/vocabulary/{job}/job.json",
    log:
        "results/logs/vocabulary/{job}.log",
    conda:
        ENVIRONMENT
    shell:
        call("data.words:build_vocabulary", "vocabulary")


rule annotations:
    """Read annotated boxes and relations."""
    input:
        needs("annotations"),
    output:
        "results/store/annotations/{job}/job.json",
    log:
        "results/logs/annotations/{job}.log",
    conda:
        ENVIRONMENT
    shell:
        call("data.annotations:build_annotations", "annotations")
