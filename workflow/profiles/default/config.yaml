# Applies to every run, on a cluster too, and overrides other profiles.
# rules/resources.smk keeps a local run within the machine's cores, memory and GPUs.
rerun-incomplete: true
# Every job's settings and code are in its recipe file, so file times decide alone,
# in the same way with and without .snakemake/.
rerun-triggers: [mtime]
max-checksum-file-size: 0
scheduler: greedy
