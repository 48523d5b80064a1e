"""Multi-scale AM/FM: amplitude, frequency and angle at 13 combinations of scales, as 39 histograms."""

from functools import cache

import cv2
import numpy as np

from appliance.common.arrays import Floats
from appliance.detectors.findings import Findings, Toolkit
from appliance.detectors.retina import Retina

_SIDE = 384
_BINS = 10
_ORIENTATIONS = 3
# Centre of each band, in cycles a pixel: low-pass, very low, low, medium, high.
_BANDS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4)
_COMBINATIONS = ("0", "1", "2", "3", "4", "01", "12", "23", "34", "123", "234", "1234", "01234")


@cache
def _filter_bank() -> Floats:
    """One-sided Gabor filters, so that each output is an analytic signal. (band, orientation, v, u, 1)."""
    u = np.fft.fftfreq(_SIDE)
    angles = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
    bank = [
        [
            np.exp(-((u - band * np.cos(angle)) ** 2 + (u[:, None] - band * np.sin(angle)) ** 2) / (0.3 * band**2))
            for angle in angles
        ]
        for band in _BANDS
    ]
    return np.array(bank, np.float32)[..., None]


def detect(retina: Retina, toolkit: Toolkit, findings: Findings) -> None:
    spectrum = cv2.dft(retina.flattened(_SIDE)[1], flags=cv2.DFT_COMPLEX_OUTPUT)
    rows, columns = np.nonzero(cv2.erode(retina.mask(_SIDE), np.ones((9, 9), np.uint8))[:-1:2, :-1:2])
    here = 2 * (rows * _SIDE + columns)
    samples = np.arange(len(here))
    bands = []
    for filters in _filter_bank():
        signals = np.array(
            [cv2.idft(spectrum * one, flags=cv2.DFT_SCALE).view(np.complex64).ravel() for one in filters]
        )
        dominant = np.abs(signals[:, here]).argmax(axis=0)
        value, right, below = (signals[dominant, here + step] for step in (0, 1, _SIDE))
        across, down = np.angle(right * value.conj()), np.angle(below * value.conj())
        bands.append([np.abs(value), np.hypot(across, down), np.abs(np.arctan2(down, np.abs(across)))])
    components, histograms = np.array(bands), []
    for combination in _COMBINATIONS:
        chosen = components[[int(band) for band in combination]]
        amplitude, frequency, angle = chosen[chosen[:, 0].argmax(axis=0), :, samples].T  # the dominant component
        for share in (
            (np.log2(amplitude + 1e-6) + 7.5) / 7,
            (np.log2(frequency + 1e-6) + 5) / 6.5,
            angle / (np.pi / 2),
        ):
            bins = np.clip(share * _BINS, 0, _BINS - 1).astype(int)
            histograms.append(np.bincount(bins, minlength=_BINS) / max(1, len(bins)))
    findings.descriptors["am_fm"] = np.sqrt(np.concatenate(histograms))
