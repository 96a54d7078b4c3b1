"""What is read from each headline. Nothing here is fitted to the headlines or the prices."""

import dataclasses
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from model2vec import StaticModel

from experiments.finance import transe
from experiments.finance.events import Event, event_in
from experiments.finance.graph import Graph


def load_encoder(name: str) -> StaticModel:
    """A Model2Vec model, from a folder or by its name on the Hugging Face Hub."""
    files = ["*.json", "*.safetensors"]
    try:
        is_local = Path(name).is_dir()
        folder = name if is_local else snapshot_download(name, allow_patterns=files, max_workers=1)
        return StaticModel.from_pretrained(folder)
    except (ValueError, OSError) as error:
        raise ValueError(
            f"cannot load the encoder {name} as a folder or a name: {error}"
        ) from error


@dataclasses.dataclass(frozen=True, eq=False)
class News:
    """Each field has the headlines' axes first: `(days, ranks)`.

    Attributes:
        entities: Those that an event's subject and object are linked to.
        text: The vector of the whole headline.
        knowledge: The vectors of the event's three phrases. Then, for its subject and its object,
            the TransE vector of their entities and the mean of those entities' neighbours.
    """

    events: list[list[Event]]
    entities: list[list[list[int]]]
    text: np.ndarray
    knowledge: np.ndarray

    @classmethod
    def read(cls, headlines: np.ndarray, graph: Graph, encoder: StaticModel) -> "News":
        vectors = np.asarray(transe.embed(graph).entities)
        with_context = np.hstack([vectors, graph.neighbour_means(vectors)])

        def encoded(texts: np.ndarray) -> np.ndarray:
            flat = encoder.encode(texts.ravel().tolist())
            return flat.reshape(*headlines.shape, -1).astype(np.float32)

        events = [[event_in(headline) for headline in day] for day in headlines]
        entities: list[list[list[int]]] = [[[] for _ in day] for day in headlines]
        linked = np.zeros((*headlines.shape, 2, with_context.shape[1]), np.float32)
        for day, rank in np.ndindex(headlines.shape):
            event = events[day][rank]
            for side, phrase in enumerate((event.subject, event.object)):
                if found := graph.entities_in(phrase):
                    linked[day, rank, side] = with_context[found].mean(axis=0)
                    entities[day][rank] += found
        parts = [encoded(np.array(events, object)), linked.reshape(*headlines.shape, -1)]
        return cls(events, entities, encoded(headlines), np.concatenate(parts, axis=2))

    def coverage(self, headlines: np.ndarray) -> str:
        count = np.count_nonzero(headlines)
        events = sum(any(event) for day in self.events for event in day)
        linked = sum(bool(found) for day in self.entities for found in day)
        return (
            f"Of {count:,} headlines, {events / count:.1%} give an event and "
            f"{linked / count:.1%} get a linked entity."
        )
