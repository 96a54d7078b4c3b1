"""Runs a tcnjax command on a Cloud TPU slice or under Slurm. See docs/launching.md."""
