"""Entry points: the command line, the Docker wrapper, the Slurm helper and the rating service."""
