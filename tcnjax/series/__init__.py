"""From the tables that people keep to series on a regular grid. It needs no JAX."""

from tcnjax.series.conversion import to_panel
from tcnjax.series.files import read_table
from tcnjax.series.frames import as_kind, frame_kind
from tcnjax.series.panel import Panel
from tcnjax.series.reading import Reading
from tcnjax.series.writing import require_table_path, write_table

__all__ = [
    "Panel",
    "Reading",
    "as_kind",
    "frame_kind",
    "read_table",
    "require_table_path",
    "to_panel",
    "write_table",
]
