include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/regions.smk"
include: "rules/graphs.smk"
include: "rules/training.smk"
include: "rules/results.smk"


onsuccess:
    if settings.dataset.generate and workflow.is_main_process:
        atexit.register(print, DEMO_NOTICE, file=sys.stderr)
