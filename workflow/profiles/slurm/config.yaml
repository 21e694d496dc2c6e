# Copy this folder and edit the first block. docs/cluster.md explains the rest.
default-resources:
  # slurm_account: my_account  # by default, the one that you last used
  # slurm_partition: cpu       # by default, the cluster's own default
  # gpu_partition: gpu         # for jobs with a GPU; by default, slurm_partition
  # gpu_type: a100             # for those jobs alone: --gpus=a100:1
  # gpu_gres: "gpu:a100:1"     # or this, for --gres in place of --gpus
  tasks_per_gpu: 1             # 0 leaves out --ntasks-per-gpu, which some sites reject

executor: slurm
jobs: 200       # in the queue at once
cores: 8        # the most that one job or group asks for
local-cores: 2  # on the login node
retries: 2      # each with twice the memory and time
keep-going: true
show-failed-logs: true
latency-wait: 60
# slurm-status-command: squeue  # if the cluster keeps no accounts, so that sacct fails
group-components:  # how many short chains of jobs are submitted as one
  inputs: 4
  audits: 2
  figures: 16
