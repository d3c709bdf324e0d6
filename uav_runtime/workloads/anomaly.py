"""The built-in colour-anomaly detector: Reed-Xiaoli (RX).

RX models the background's colours as one Gaussian and scores each pixel by its squared Mahalanobis distance from it.
Touching pixels that are far enough away become one box.
"""

import io

import numpy as np
from PIL import Image

from uav_runtime.workloads.base import Stop, Workload, default, identify
from uav_runtime.workloads.config import WorkloadConfig
from uav_runtime.workloads.detections import Array, report
from uav_runtime.workloads.pictures import decode

HALF_SCORE_D2 = 64.0  # the squared distance that scores 0.5: eight standard deviations
NOISE_VARIANCE = 4.0  # grey levels²: keeps a flat or grey picture's covariance invertible and JPEG noise ordinary
SAMPLES = 65_536  # pixels that the background is estimated from
STRIP_PIXELS = 32_768  # scored at a time: they stay in the CPU's cache, and a cancellation is seen at once
MIN_PIXELS = 2  # a lone pixel is noise


def load(config: WorkloadConfig) -> Workload:
    threshold, max_results = default(config.threshold, 0.5), default(config.max_results, 50)

    def run(payload: bytes, stop: Stop) -> object:
        picture = decode(payload, stop, _reduction)
        least_d2 = HALF_SCORE_D2 * threshold / (1 - threshold)
        boxes, peaks = _blobs(*_outliers(np.asarray(picture.image), least_d2, stop), stop)
        best = np.argsort(-peaks, kind="stable")[:max_results]
        scale = [picture.width / picture.image.width, picture.height / picture.image.height] * 2
        scores = peaks[best] / (peaks[best] + HALF_SCORE_D2)
        return report(picture, ["anomaly"] * len(best), scores, (boxes[best] * scale).round())

    Image.new("RGB", (16, 16)).save(blank := io.BytesIO(), "JPEG")
    run(blank.getvalue(), Stop())
    return Workload(run, identify([b"reed-xiaoli"], [threshold, max_results]))


def _reduction(pixels: int) -> int:
    """JPEG keeps colour at half resolution anyway; at a quarter, a person 30 by 10 pixels still fills several."""
    return 1 if pixels <= 500_000 else 2 if pixels <= 6_000_000 else 4


def _background(rgb: Array) -> tuple[Array, Array]:
    """The mean colour, and the matrix that turns a difference from it into independent unit deviations."""
    pixels = rgb.reshape(-1, 3)
    sample = pixels[:: len(pixels) // SAMPLES | 1].T.astype(float, order="C")
    mean = sample.mean(axis=1, keepdims=True)
    sample -= mean
    covariance = sample @ sample.T / sample.shape[1] + NOISE_VARIANCE * np.eye(3)
    return mean.astype(np.float32), np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)


def _outliers(rgb: Array, least_d2: float, stop: Stop) -> tuple[Array, Array, Array, Array]:
    """Horizontal runs of outlying pixels, in reading order: row, first column, column past the end, peak."""
    mean, whiten = _background(rgb)
    height, width, _ = rgb.shape
    step = max(STRIP_PIXELS // width, 1)
    runs = []
    for top in range(0, height, step):
        stop.check()
        deviations = whiten @ (rgb[top : top + step].reshape(-1, 3).T.astype(np.float32, order="C") - mean)
        d2 = np.einsum("ij,ij->j", deviations, deviations)
        hot = np.flatnonzero(d2 > least_d2)
        rows, columns = np.divmod(hot, width)
        firsts = np.flatnonzero((np.diff(hot, prepend=-2) > 1) | (columns == 0))
        lengths = np.diff(firsts, append=len(hot))
        runs.append(
            (rows[firsts] + top, columns[firsts], columns[firsts] + lengths, np.maximum.reduceat(d2[hot], firsts))
        )
    rows, starts, ends, peaks = map(np.concatenate, zip(*runs, strict=True))
    return rows, starts, ends, peaks


def _blobs(rows: Array, starts: Array, ends: Array, peaks: Array, stop: Stop) -> tuple[Array, Array]:
    """Join runs that touch, diagonals included. Returns each group's box and peak."""
    if not len(rows):
        return np.empty((0, 4)), peaks
    pitch = int(ends.max()) + 1
    start_keys, end_keys = rows * pitch + starts, rows * pitch + ends
    first_above = np.searchsorted(end_keys, start_keys - pitch)
    counts = np.searchsorted(start_keys, end_keys - pitch, side="right") - first_above
    below = np.repeat(np.arange(len(rows)), counts)
    above = np.arange(len(below)) + np.repeat(first_above - (np.cumsum(counts) - counts), counts)

    root = np.arange(len(rows))
    while (apart := root[above] != root[below]).any():
        stop.check()
        a, b = root[above[apart]], root[below[apart]]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while (root[root] != root).any():
            root = root[root]

    order = np.argsort(root, kind="stable")
    firsts = np.flatnonzero(np.diff(root[order], prepend=-1))
    corners = [(np.minimum, starts), (np.minimum, rows), (np.maximum, ends), (np.maximum, rows + 1)]
    boxes = np.stack([pick.reduceat(values[order], firsts) for pick, values in corners], axis=1)
    large = np.add.reduceat((ends - starts)[order], firsts) >= MIN_PIXELS
    return boxes[large], np.maximum.reduceat(peaks[order], firsts)[large]
