"""A run's predictions for new data, as arrays or in a file."""

from tcnjax.prediction.predicting import predict, write_predictions

__all__ = ["predict", "write_predictions"]
