"""Runs grouped by all but their seed, with what every probe finds in them."""

import dataclasses
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tcnjax import hardware
from tcnjax.analysis.suite import PROBES, Subject
from tcnjax.progress import progress_bar
from tcnjax.training import Run, probing
from tcnjax.training.folder import LENGTH, identity

# The slowest first, so that the threads end together.
_SHOWN = (
    *("curvature", "examples", "singular_values", "parameters", "activations"),
    *("integrated_gradients", "lags", "loss_lags", "saturation"),
)


@dataclasses.dataclass(frozen=True)
class Column:
    """Runs that differ only in their seed.

    Attributes:
        findings: For each probe, an `xarray.Dataset` with the dimensions `run` and `step`.
    """

    name: str
    runs: list[str]
    findings: probing.Findings


def measure(runs: Sequence[Run], progress: bool) -> list[Column]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        settings = identity(run.config, also=LENGTH) | {"seed": None}
        groups.setdefault(repr((settings, run.codec)), []).append(run)
    names = short_names([[str(run.folder.path) for run in group] for group in groups.values()])
    bar = progress_bar(progress, total=len(runs), unit="run")
    with bar, ThreadPoolExecutor(hardware.cores()) as threads:

        def probe(subject: Subject) -> probing.Findings:
            found = threads.map(lambda name: PROBES[name](subject), _SHOWN)
            return dict(zip(_SHOWN, found, strict=True))

        def over_steps(run: Run) -> probing.Findings:
            by_step = {step: probe(subject) for step, subject in probing.kept_subjects(run)}
            bar.update()
            return probing.along("step", by_step)

        return [
            Column(
                name,
                [run.folder.path.name for run in group],
                probing.along("run", dict(enumerate(map(over_steps, group)))),
            )
            for name, group in zip(names, groups.values(), strict=True)
        ]


def short_names(groups: list[list[str]]) -> list[str]:
    """What the paths of each group have in common, without the folder that all of them share."""

    def stem(paths: list[str]) -> str:
        shared = re.sub(r"/seed-\d*$", "", _shared(paths))
        return paths[0] if shared.endswith("/") else shared.rstrip("-_=")

    stems = [stem(paths) for paths in groups]
    if len(set(stems)) < len(stems):
        stems = [paths[0] for paths in groups]
    start = _shared(stems).rfind("/") + 1
    return [stem[start:] for stem in stems]


def _shared(paths: list[str]) -> str:
    return os.path.commonprefix(paths)  # noqa: RUF071, as part of a name counts too.
