"""Spectra and log-mel frames."""

import functools

import numpy as np

from tcnjax.data.audio.reading import FULL_SCALE

HOPS_A_WINDOW = 4
FLOOR = 1e-5


def magnitudes(windows: np.ndarray) -> np.ndarray:
    """The spectrum of each row of 16-bit samples under a Hann window, with full scale as 1."""
    taper = np.hanning(windows.shape[-1] + 1)[:-1] / FULL_SCALE
    return np.abs(np.fft.rfft(windows * taper.astype(np.float32)))


def margins(hop: int) -> tuple[int, int]:
    """How far a frame's window reaches before and after the `hop` samples that it stands for."""
    spare = (HOPS_A_WINDOW - 1) * hop
    return spare // 2, spare - spare // 2


def log_mel(samples: np.ndarray, rate: int, mels: int, hop: int) -> np.ndarray:
    """`(..., frames, mels)` natural logarithms, from samples that include the `margins`."""
    size = HOPS_A_WINDOW * hop
    windows = np.lib.stride_tricks.sliding_window_view(samples, size, axis=-1)[..., ::hop, :]
    return np.log(np.maximum(magnitudes(windows) @ filters(rate, mels, size), FLOOR))


@functools.cache
def filters(rate: int, mels: int, size: int) -> np.ndarray:
    """`(size // 2 + 1, mels)` triangles of equal area on Slaney's scale, as librosa has them."""
    import kaldi_native_fbank as fbank

    frame, bands = fbank.FrameExtractionOptions(), fbank.MelBanksOptions()
    frame.samp_freq, frame.round_to_power_of_two = rate, False
    frame.frame_length_ms = 1000 * (size + 0.5) / rate  # It is rounded down to whole samples.
    bands.num_bins, bands.low_freq, bands.is_librosa = mels, 0, True
    matrix = np.array(fbank.MelBanks(bands, frame).get_matrix()).T
    if not matrix.any(axis=0).all():
        raise ValueError(
            f"at {rate} Hz, a window of {size} samples leaves some of {mels} mel bands empty: "
            "lower data.mels, or raise data.hop"
        )
    return matrix
