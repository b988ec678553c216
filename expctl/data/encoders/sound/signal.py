"""Resampling, and the spectra of short frames."""

from functools import cache
from math import gcd

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from expctl.core.streams import Array

FRAME, HOP = 0.025, 0.010
"""In seconds."""
FLOOR = 1e-10
"""The least energy of a band, so that silence has a logarithm."""

_FRAMES_AT_ONCE = 1 << 11
_ZERO_CROSSINGS, _KAISER_BETA = 10, 5.0


def resampled(samples: Array, rate: int, new_rate: int) -> Array:
    """Through a Kaiser-windowed sinc filter, which removes what the new rate cannot hold."""
    if rate == new_rate:
        return samples
    up, down = new_rate // gcd(rate, new_rate), rate // gcd(rate, new_rate)
    phases, half = _filter(up, down), _ZERO_CROSSINGS * max(up, down)
    reach, result = phases.shape[1], np.empty(-(-len(samples) * up // down))
    windows = sliding_window_view(np.pad(samples.astype(np.float64), (reach - 1, reach)), reach)
    for first in range(min(up, len(result))):
        last, phase = divmod(first * down + half, up)
        some = windows[last::down][: len(result[first::up])]
        result[first::up] = np.einsum("ij,j", some, phases[phase])
    return result


@cache
def _filter(up: int, down: int) -> Array:
    """For each phase, the weights of the samples up to the last that it reaches."""
    half = _ZERO_CROSSINGS * max(up, down)
    taps = np.sinc(np.arange(-half, half + 1) / max(up, down))
    taps *= np.kaiser(len(taps), _KAISER_BETA)
    return np.pad(taps * up / taps.sum(), (0, -len(taps) % up)).reshape(-1, up).T[:, ::-1]


def log_mel(samples: Array, rate: int, bands: int) -> Array:
    """[frames, bands]: the natural logarithm of the power in each, under a periodic Hann window.

    Frames lie wholly within the sound. One that is shorter than a frame is padded with silence.
    """
    size = round(FRAME * rate)
    filters, window = mel_filters(rate, bands), np.hanning(size + 1)[:-1]
    padded = np.pad(samples, (0, max(0, size - len(samples))))
    frames = sliding_window_view(padded, size)[:: round(HOP * rate)]
    energies = [
        np.abs(np.fft.rfft(frames[at : at + _FRAMES_AT_ONCE] * window, _points(rate))) ** 2
        @ filters
        for at in range(0, len(frames), _FRAMES_AT_ONCE)
    ]
    logarithms: Array = np.log(np.maximum(np.concatenate(energies), FLOOR))
    return logarithms


def _points(rate: int) -> int:
    return 1 << (round(FRAME * rate) - 1).bit_length()


@cache
def mel_filters(rate: int, bands: int) -> Array:
    """[frequencies, bands]: triangles that lie evenly on HTK's mel scale, up to half the rate."""
    mels = np.log1p(np.fft.rfftfreq(_points(rate), 1 / rate) / 700)
    places = mels / mels[-1] * (bands + 1)
    filters: Array = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(1, bands + 1)))
    return filters


def cepstra(spectra: Array, count: int) -> Array:
    """The first coefficients of each row's orthonormal DCT-II."""
    bands = spectra.shape[1]
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))
    coefficients: Array = spectra @ (basis / np.linalg.norm(basis, axis=0))
    return coefficients
