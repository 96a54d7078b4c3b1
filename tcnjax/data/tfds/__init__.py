"""TensorFlow Datasets without TensorFlow. Only `builders`, `prepared` and `records` import it."""

from tcnjax.data.tfds.config import TFDS

__all__ = ["TFDS"]
