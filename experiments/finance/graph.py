"""The Wikidata triples of CoDEx-S, and the linking of words to their entities."""

import dataclasses
import functools
import json
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

# What headlines call some of the entities. Wikidata's own aliases are not in CoDEx-S's files.
_ALIASES = {
    "United States of America": ("US", "U.S", "USA", "United States"),
    "United Kingdom": ("UK", "U.K", "Britain", "British"),
    "People's Republic of China": ("China", "Chinese"),
    "United Nations": ("UN", "U.N"),
    "North Atlantic Treaty Organization": ("NATO", "Nato"),
    "Vatican City": ("Vatican",),
    "Afghanistan": ("Afghan",),
    "Australia": ("Australian",),
    "Canada": ("Canadian",),
    "Egypt": ("Egyptian",),
    "France": ("French",),
    "Germany": ("German",),
    "Greece": ("Greek",),
    "India": ("Indian",),
    "Iran": ("Iranian",),
    "Iraq": ("Iraqi",),
    "Israel": ("Israeli",),
    "Italy": ("Italian",),
    "Japan": ("Japanese",),
    "Mexico": ("Mexican",),
    "North Korea": ("North Korean",),
    "Pakistan": ("Pakistani",),
    "Poland": ("Polish",),
    "Russia": ("Russian",),
    "Saudi Arabia": ("Saudi",),
    "South Korea": ("South Korean",),
    "Spain": ("Spanish",),
    "Sweden": ("Swedish",),
    "Syria": ("Syrian",),
    "Turkey": ("Turkish",),
    "Ukraine": ("Ukrainian",),
}
# In the graph these are musicians, a genre and an instrument.
_MISLEADING = {"Common", "Jewel", "Prince", "Slash", "Sting", "Usher", "Western", "organ"}


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Entities and relations are numbered from 0.

    Attributes:
        triples: Rows of head, relation and tail.
        entities: The name of each, or "" if it has none. Those still count as neighbours.
    """

    triples: np.ndarray
    entities: list[str]
    relations: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Graph":
        files = (folder / f"{part}.txt" for part in ("train", "valid", "test"))
        ids = np.array([row for file in files for row in _rows(file, 3)])
        entities, ends = np.unique(ids[:, ::2], return_inverse=True)
        relations, kinds = np.unique(ids[:, 1], return_inverse=True)
        names = dict(_rows(folder / "entity_labels_partial.tsv", 2))
        file = folder / "relations.json"
        try:
            described = json.loads(file.read_bytes())
            labels = [described[relation]["label"] for relation in relations]
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{file} must give a label for each relation: {error}") from error
        triples = np.stack([ends[:, 0], kinds, ends[:, 1]], axis=1)
        return cls(triples, [names.get(entity, "") for entity in entities], labels)

    def entities_in(self, phrase: str) -> list[int]:
        """Those that a phrase names in whole words. The longest name wins, and case counts."""
        words, found = _words(phrase), []
        while words:
            length = next((n for n in range(len(words), 0, -1) if words[:n] in self._by_name), 0)
            if length:
                found.append(self._by_name[words[:length]])
            words = words[length or 1 :]
        return found

    def neighbour_means(self, vectors: np.ndarray) -> np.ndarray:
        """For each entity, the mean vector of those that share a triple with it."""
        heads, _, tails = self.triples.T
        adjacent = np.zeros((len(self.entities),) * 2, vectors.dtype)
        adjacent[heads, tails] = adjacent[tails, heads] = 1
        return adjacent @ vectors / adjacent.sum(axis=1, keepdims=True)

    def links(self, entities: Collection[int]) -> list[tuple[str, str, str]]:
        """The triples among some entities, by name. One that holds both ways is given once."""
        among = self.triples[np.isin(self.triples[:, ::2], list(entities)).all(axis=1)]
        named = {(self.entities[h], self.relations[r], self.entities[t]) for h, r, t in among}
        return sorted(link for link in named if link[::-1] not in named or link <= link[::-1])

    @functools.cached_property
    def _by_name(self) -> dict[tuple[str, ...], int]:
        named = {n: entity for entity, n in enumerate(self.entities) if n not in _MISLEADING}
        # Last, so that "Russian" is the country and not the language.
        aliases = {a: named[name] for name in _ALIASES if name in named for a in _ALIASES[name]}
        return {_words(name): entity for name, entity in (named | aliases).items()}


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text))


def _rows(file: Path, width: int) -> list[list[str]]:
    rows = [line.split("\t") for line in file.read_text("utf-8-sig").splitlines() if line]
    if {len(row) for row in rows} != {width}:
        raise ValueError(f"{file} must have lines of {width} fields, with tabs between them")
    return rows
