"""tcnjax beside its peers. Run `python -m experiments.benchmarks`; docs/speed.md has the method."""
