# Applies to every run, on a cluster too, and overrides other profiles.
# rules/resources.smk keeps a local run within the machine's cores, memory and GPUs.
rerun-incomplete: true
scheduler: greedy
