"""The built-in colour-anomaly detector: Reed-Xiaoli (RX).

RX models the background's colours as one Gaussian and scores each pixel by its squared Mahalanobis distance from it.
Neighbouring pixels that are far enough from it become one box.
"""

import io

import numpy as np
from PIL import Image

from uav_runtime.workloads import pictures
from uav_runtime.workloads.base import Stop, Workload, default, identify
from uav_runtime.workloads.config import WorkloadConfig
from uav_runtime.workloads.detections import Array, enclose, groups, report
from uav_runtime.workloads.pictures import decode

HALF_SCORE_D2 = 64.0  # the squared distance that scores 0.5: eight standard deviations
NOISE_VARIANCE = 4.0  # grey levels²: keeps a flat or grey picture's covariance invertible and JPEG noise ordinary
SAMPLES = 65_536  # pixels that the background is estimated from
STRIP_PIXELS = 32_768  # scored at a time: they stay in the CPU's cache, and a cancellation is seen at once
GAP = 3  # pixels: a jacket and trousers, or a car's two ends, are one object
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
    return Workload(run, identify([b"reed-xiaoli"], [pictures.REVISION, threshold, max_results]))


def _reduction(width: int, height: int) -> int:
    """JPEG keeps colour at half resolution anyway; at a quarter, a person 30 by 10 pixels still fills several."""
    pixels = width * height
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
    """Join runs at most GAP pixels apart. Returns each group's box and peak."""
    if not len(rows):
        return np.empty((0, 4)), peaks
    pitch = int(ends.max()) + GAP + 1
    start_keys, end_keys = rows * pitch + starts, rows * pitch + ends
    links = []
    for up in range(GAP + 2):  # in each row, the runs near a given one are consecutive
        stop.check()
        first = np.searchsorted(end_keys, start_keys - up * pitch - GAP)
        counts = np.searchsorted(start_keys, end_keys - up * pitch + GAP, side="right") - first
        run = np.repeat(np.arange(len(rows)), counts)
        links.append((run, np.arange(len(run)) + np.repeat(first - (np.cumsum(counts) - counts), counts)))
    below, above = np.hstack(links)
    order, firsts = groups(len(rows), above, below, stop)
    boxes = enclose(np.stack([starts, rows, ends, rows + 1], axis=1)[order], firsts)
    large = np.add.reduceat((ends - starts)[order], firsts) >= MIN_PIXELS
    return boxes[large], np.maximum.reduceat(peaks[order], firsts)[large]
