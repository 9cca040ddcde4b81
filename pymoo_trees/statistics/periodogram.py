"""The strongest wave in values at any times, by a least-squares periodogram (Lomb 1976; Scargle 1982).

The scan puts the rows on a fine grid and takes its Fourier transform (Press and Rybicki 1989), so it takes n log n.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_BINS_PER_GAP = 4
_OVERSAMPLING = 4  # frequencies in the width of a peak
_MOST_GAPS = 2**15  # in the span of the times
_LEAST_TIMES = 6
_WORTH_REFINING = 3.0  # nats


class Wave(NamedTuple):
    """``amplitude*sin(rate*t + phase)``.

    `gain` is the nats that it saves on independent rows, and `evidence` is that less what the best of so many
    frequencies gains by chance. Noise alone has an evidence above `e` about once in ``exp(e)`` tries.
    """

    rate: float
    amplitude: float
    phase: float
    gain: float
    evidence: float


def strongest_wave(
    times: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None, trend: np.ndarray | None = None
) -> Wave | None:
    """Of the waves from one cycle in all to one in two typical gaps. It is None where the rows can show none.

    A constant is fitted together with the wave, and so is each column of `trend`.
    """
    distinct = np.unique(times)
    if len(distinct) < _LEAST_TIMES or not np.isfinite(values).all():
        return None
    span = float(distinct[-1] - distinct[0])
    shares = (times - distinct[0]) / span
    roots = np.ones(len(times)) if weights is None else np.sqrt(weights)
    known = np.column_stack([np.ones(len(times)), *([] if trend is None else [trend])])
    axes = np.linalg.qr(known * roots[:, None])[0]
    size = float(abs(values * roots).max()) + 1e-300
    scaled = values * roots / size
    left = scaled - axes @ (axes.T @ scaled)
    spare = len(times) - known.shape[1] - 3
    if spare < 1 or not left @ left > 1e-24:
        return None

    def fitted(cycles: float) -> tuple[float, np.ndarray]:
        angles = 2 * np.pi * cycles * shares
        pair = np.column_stack([np.sin(angles), np.cos(angles)]) * roots[:, None]
        pair -= axes @ (axes.T @ pair)
        # The ridge keeps a wave that the rows hardly see, as at the limit of frequency, from a huge amplitude.
        parts = np.linalg.solve(pair.T @ pair + 1e-6 * (roots @ roots) * np.eye(2), pair.T @ left)
        return float(np.sum((left - pair @ parts) ** 2)), parts

    n_gaps = min(span / float(np.median(np.diff(distinct))), _MOST_GAPS)
    cycles = _highest_peak(shares, left * roots, n_gaps)
    loss, (sine, cosine) = fitted(cycles)
    is_more_than_noise = 0.5 * spare * math.log(left @ left / max(loss, 1e-300)) > math.log(n_gaps) + _WORTH_REFINING
    if is_more_than_noise:
        from scipy.optimize import minimize_scalar

        bounds = cycles - 1 / _OVERSAMPLING, min(cycles + 1 / _OVERSAMPLING, n_gaps / 2)
        cycles = float(minimize_scalar(lambda at: fitted(at)[0], bounds=bounds, options={"xatol": 5e-3}).x)
        loss, (sine, cosine) = fitted(cycles)
    rate = 2 * math.pi * cycles / span
    phase = math.remainder(math.atan2(cosine, sine) - rate * distinct[0], 2 * math.pi)
    gain = 0.5 * spare * math.log(left @ left / max(loss, 1e-300))
    chance = math.log(0.5 * n_gaps * math.sqrt(1 + max(gain, 0.0)))  # Baluev (2008)
    return Wave(rate, size * math.hypot(sine, cosine), phase, gain, gain - chance)


def _highest_peak(shares: np.ndarray, values: np.ndarray, n_gaps: float) -> float:
    """In cycles over the span."""
    n_bins = 2 ** math.ceil(math.log2(_BINS_PER_GAP * n_gaps))
    binned = np.bincount(np.rint(shares * n_bins).astype(int), values)
    spectrum = np.fft.rfft(binned.astype(np.float32), _OVERSAMPLING * n_bins)
    last = max(int(_OVERSAMPLING * n_gaps / 2), _OVERSAMPLING)
    return 1 + int(abs(spectrum[_OVERSAMPLING : last + 1]).argmax()) / _OVERSAMPLING
