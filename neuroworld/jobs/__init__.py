"""What the Snakefile needs to plan and start jobs. Nothing here imports a heavy library."""
