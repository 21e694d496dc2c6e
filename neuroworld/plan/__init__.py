"""What the Snakefile needs before any job runs; nothing here may import a heavy library."""
