"""Sound files as data. The libraries that decode them load on first use."""

from tcnjax.data.audio.config import Audio
from tcnjax.data.audio.format import Format
from tcnjax.data.audio.reading import read
from tcnjax.data.audio.windows import SoundWindows

__all__ = ["Audio", "Format", "SoundWindows", "read"]
