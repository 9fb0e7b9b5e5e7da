rule scores:
    """Score one run."""
    input:
        shows("scores"),
    output:
        "results/runs/{variant}/labels-{percent}/seed-{seed}/scores.json",
    log:
        "results/logs/scores/{variant}-{percent}-{seed}.log",
    conda:
        ENVIRONMENT
    params:
        order=order_for("scores"),
    shell:
        call("evaluation.tables:score_run")


rule table:
    """Score a study's runs together, and tabulate them."""
    input:
        shows("table"),
    output:
        report("results/{study}.csv", category="Tables"),
        multiext("results/{study}", ".md", ".tex"),
    log:
        "results/logs/table/{study}.log",
    conda:
        ENVIRONMENT
    params:
        order=order_for("table"),
    shell:
        call("evaluation.tables:build_table")


rule figure:
    """Plot a study's table."""
    input:
        shows("figure"),
    output:
        report("results/{study}.png", category="Figures"),
    log:
        "results/logs/figure/{study}.log",
    conda:
        ENVIRONMENT
    params:
        order=order_for("figure"),
    shell:
        call("evaluation.figures:build_figure")


rule relations:
    """Tabulate relation recall."""
    input:
        shows("relations"),
    output:
        report("results/relations.csv", category="Tables"),
        multiext("results/relations", ".md", ".tex"),
    log:
        "results/logs/relations.log",
    conda:
        ENVIRONMENT
    params:
        order=order_for("relations"),
    shell:
        call("evaluation.tables:build_relations_table")


rule bundle:
    """Export one run as a self-contained model."""
    input:
        shows("bundle"),
    output:
        directory("results/runs/{variant}/labels-{percent}/seed-{seed}/model"),
    log:
        "results/logs/bundle/{variant}-{percent}-{seed}.log",
    conda:
        ENVIRONMENT
    params:
        order=order_for("bundle"),
    shell:
        call("bundle:export")


rule export:
    """Export the run that the config names."""
    input:
        shows("export"),
    output:
        directory("results/model"),
    log:
        "results/logs/export.log",
    conda:
        ENVIRONMENT
    params:
        order=order_for("export"),
    shell:
        call("bundle:export")


rule page:
    """Tables, curves and a gallery on one offline page."""
    input:
        shows("report"),
    output:
        "results/report.html",
    log:
        "results/logs/report.log",
    conda:
        ENVIRONMENT
    params:
        order=order_for("report"),
    shell:
        call("report.page:build_report")
