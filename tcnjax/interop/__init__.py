"""Weights in, models out."""

from tcnjax.interop.exporting import export
from tcnjax.interop.keras_tcn import from_keras
from tcnjax.interop.pytorch import from_torch

__all__ = ["export", "from_keras", "from_torch"]
