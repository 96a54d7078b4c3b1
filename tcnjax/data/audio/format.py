"""How a model's values and conditioning relate to sound."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tcnjax import mu_law
from tcnjax.arrays import PyTree
from tcnjax.data.audio import mel
from tcnjax.data.audio.reading import FULL_SCALE, excerpt, to_samples
from tcnjax.data.source import Codec

_FRAMES_AT_ONCE = 1024


@dataclasses.dataclass(frozen=True)
class Format:
    """The codec of a run on sound. Samples are on the scale of 16-bit integers throughout.

    Attributes:
        hop: The samples that a frame stands for; 1 without frames.
        context: The silence that the model has learned to expect before a sound begins.
        mel_mean: With `mel_scale`, what brings the log-mel frames of speech near 0 and 1.
    """

    sample_rate: int
    bits: int = 8
    speakers: Sequence[str] = ()
    mels: int = 0
    hop: int = 1
    context: int = 0
    mel_mean: float = -6.5
    mel_scale: float = 2.0

    @classmethod
    def of(cls, codec: Codec) -> "Format":
        if "sample_rate" not in codec:
            raise ValueError("the run was not trained on sound: use the preset audio or vocoder")
        return cls(**{field.name: codec[field.name] for field in dataclasses.fields(cls)})

    def encode(self, samples: np.ndarray) -> np.ndarray:
        """Mu-law tokens; or with a channel axis, one of 65,536 even levels from -1 to 1."""
        if self.bits == 8:
            return mu_law.encode(samples.astype(np.float32) / FULL_SCALE)
        return ((to_samples(samples) + np.float32(0.5)) / (FULL_SCALE - 0.5))[..., None]

    def decode(self, values: np.ndarray) -> np.ndarray:
        if self.bits == 8:
            return to_samples(mu_law.decode(values) * FULL_SCALE)
        return to_samples(values[..., 0] * (FULL_SCALE - 0.5) - 0.5)

    def log_mel(self, samples: np.ndarray, start: int = 0) -> np.ndarray:
        """A frame for every `hop` samples of a clip from `start`, which may be negative."""
        before, after = mel.margins(self.hop)
        stride, parts = _FRAMES_AT_ONCE * self.hop, []
        for first in range(start, len(samples), stride):
            length = min(stride, self.whole_frames(len(samples) - first))
            part = excerpt(samples, first - before, before + length + after)
            parts.append(mel.log_mel(part, self.sample_rate, self.mels, self.hop))
        return np.concatenate(parts)

    def whole_frames(self, samples: int) -> int:
        """Rounds up to a multiple of the hop."""
        return -(-samples // self.hop) * self.hop

    def conditioning(self, speakers: np.ndarray, log_mel: np.ndarray | None) -> PyTree:
        """What the model takes, from each row's speaker id and frames."""
        parts = [speakers.astype(np.int32)] if self.speakers else []
        if log_mel is not None:
            scaled = (log_mel - self.mel_mean) / self.mel_scale
            parts.append(np.broadcast_to(scaled, (len(speakers), *scaled.shape[-2:])))
        return tuple(parts) or None

    def speaker_id(self, name: str) -> int:
        if not self.speakers:
            raise ValueError(f"the run knows no speakers, so not {name!r}: leave the speaker out")
        if name not in self.speakers:
            raise ValueError(f"unknown speaker {name!r}: use one of {', '.join(self.speakers)}")
        return self.speakers.index(name)
