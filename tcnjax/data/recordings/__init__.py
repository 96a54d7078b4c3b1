"""Your own recordings, with a label or numbers for each recording or for each step."""

from tcnjax.data.recordings.config import Recordings
from tcnjax.data.recordings.format import Format
from tcnjax.data.recordings.source import RecordingSource

__all__ = ["Format", "RecordingSource", "Recordings"]
