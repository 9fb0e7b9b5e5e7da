# Snakemake reads this by itself. A job's folder is named by a digest of its settings and inputs,
# so Snakemake's other triggers could only redo finished work.
rerun-triggers: mtime
# After a kill, the same command just goes on. Jobs hold their own locks, which die with them.
rerun-incomplete: true
nolock: true
scheduler: greedy
