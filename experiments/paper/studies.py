"""The paper's studies that train: each is a sweep file, and each of its runs leaves a record."""

import dataclasses
import itertools
import re
from pathlib import Path

import jax

import tcnjax
from experiments.paper import records
from tcnjax.training.sweep import Member, Sweep

FILES = {file.stem: file for file in sorted(Path(__file__).with_name("sweeps").glob("*.toml"))}


@dataclasses.dataclass(frozen=True)
class Variant:
    """The runs of a study that differ only in their seed."""

    study: str
    members: tuple[Member, ...]

    @property
    def name(self) -> str:
        return f"{self.study}/{re.sub('[ =]', '-', self.members[0].variant.lower())}"

    def run(self, results: Path) -> None:
        """Skips the seeds that have a record."""
        for member in self.members:
            if not (file := records.file(results, self.name, member.config.seed)).exists():
                run = tcnjax.train(member.config)
                field = run.model.body.receptive_field
                records.write(run, file, variant=member.variant, receptive_field=field)
                jax.clear_caches()


def variants(study: str, runs: Path) -> list[Variant]:
    members = Sweep.load(FILES[study], {"out": str(runs / study)}).members
    groups = itertools.groupby(members, lambda member: member.variant)
    return [Variant(study, tuple(seeds)) for _, seeds in groups]


def read(study: str, results: Path) -> list[list[records.Record]]:
    """The seeds of each variant that has any, in the order of the sweep file."""
    return [s for v in variants(study, Path()) if (s := records.read(results, v.name))]
