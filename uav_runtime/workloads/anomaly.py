"""The built-in colour-anomaly detector: Reed-Xiaoli (RX).

RX models the background's colours as one Gaussian and scores each pixel by its squared Mahalanobis distance from it.
Neighbouring pixels that are far enough from it become one box.

A large target pulls that Gaussian towards itself and so hides in it. When a fit that leaves out far-off colours reveals
such a target, the picture is searched against that fit as well. Every box of the first search is kept, because a person
can be lost in the large target's box.
"""

import io
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from PIL import Image

from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads import pictures
from uav_runtime.workloads.base import Stop, Workload, default, hash_of, identify
from uav_runtime.workloads.boxes import Array, DetectorOutput, area, best_first, enclose, groups, intersect, iou
from uav_runtime.workloads.sketches import Sketch, sketch, trial_picture

HALF_SCORE_D2 = 64.0  # the squared distance that scores 0.5: eight standard deviations
NOISE_VARIANCE = 4.0  # grey levels²: keeps a flat or grey picture's covariance invertible and JPEG noise ordinary
SAMPLES = 65_536  # pixels that the background is estimated from
STRIP_PIXELS = 32_768  # scored at a time: they stay in the CPU's cache, and a cancellation is seen at once
GAP = 3  # pixels: a jacket and trousers, or a car's two ends, are one object
MIN_PIXELS = 2  # a lone pixel is noise
MAX_RESULTS = 50

LARGE_SHARE = 0.002  # of the picture: a smaller target hardly moves the fit
GROUND_SHARE = 0.6  # of the picture: at least this much is taken to be ordinary ground
GROUND_D2 = 36.0  # colours within six standard deviations of the ground are ground too
# Where the ground is sampled, from 0 to 1: often enough to meet the smallest large target eight times. Steps of the
# golden ratio spread evenly, where equal steps could keep to a few columns.
GROUND_PLACES = np.arange(4096) * (5**0.5 - 1) / 2 % 1
NARROWING_STEPS, MOST_WIDENING_STEPS = 4, 20  # the fit has settled by then on real photos
SMALL_MARGIN = 2  # the tighter fit also marks specks of ordinary ground, so its small boxes must pass this much more
SAME_IOU = 0.5  # the two searches' boxes of one object overlap at least this much

BLOB = np.dtype([("box", float, 4), ("peak", np.float32), ("pixels", int)])


class Gaussian(NamedTuple):
    """A model of the background. Its methods take colours as an array of 3 × pixels."""

    mean: Array
    whiten: Array  # turns a difference from the mean into independent unit deviations

    @classmethod
    def fit(cls, colours: Array) -> "Gaussian":
        centred = colours.astype(float, order="C")
        mean = centred.mean(axis=1, keepdims=True)
        centred -= mean
        covariance = centred @ centred.T / centred.shape[1] + NOISE_VARIANCE * np.eye(3)
        return cls(mean.astype(np.float32), np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32))

    def d2(self, colours: Array) -> Array:
        """Each colour's squared Mahalanobis distance."""
        deviations = self.whiten @ (colours.astype(np.float32, order="C") - self.mean)
        return np.asarray(np.einsum("ij,ij->j", deviations, deviations))


def load(config: WorkloadConfig) -> Workload:
    threshold, max_results = default(config.threshold, 0.5), default(config.max_results, MAX_RESULTS)

    def run(payload: bytes, stop: Stop) -> object:
        picture = pictures.decode(payload, stop, _reduction)
        least_d2 = HALF_SCORE_D2 * threshold / (1 - threshold)
        blobs = best_first(_search(np.asarray(picture.image), least_d2, max_results, stop), "peak")
        scale = [picture.width / picture.image.width, picture.height / picture.image.height] * 2
        scores = blobs["peak"] / (blobs["peak"] + HALF_SCORE_D2)
        return DetectorOutput(picture, ["anomaly"] * len(blobs), scores, (blobs["box"] * scale).round())

    Image.new("RGB", (16, 16)).save(blank := io.BytesIO(), "JPEG")
    run(blank.getvalue(), Stop())  # This loads the codec, which must not count in the first run's time.
    shown = {"threshold": threshold} | ({} if max_results == MAX_RESULTS else {"max_results": max_results})
    info = identify(hash_of([b"reed-xiaoli"]), [pictures.REVISION, threshold, max_results], **shown)
    return Workload(run, replace(info, sketch=_sketch()))


def _sketch() -> Sketch:
    """The test picture's objects, whatever the threshold, in an order that rounding cannot change."""
    blobs = _search(np.asarray(pictures.decode(trial_picture(), Stop()).image), HALF_SCORE_D2, MAX_RESULTS, Stop())
    blobs = blobs[np.argsort(blobs["box"][:, 0])]
    return sketch({"boxes": blobs["box"].ravel(), "peaks": blobs["peak"]})


def _reduction(width: int, height: int) -> int:
    """JPEG keeps colour at half resolution anyway; at a quarter, a person 30 by 10 pixels still fills several."""
    pixels = width * height
    return 1 if pixels <= 500_000 else 2 if pixels <= 6_000_000 else 4


def _search(rgb: Array, least_d2: float, limit: int, stop: Stop) -> Array:
    pixels = rgb.reshape(-1, 3)
    everything = Gaussian.fit(pixels[:: len(pixels) // SAMPLES | 1].T)
    plain = _blobs(rgb, everything, least_d2, stop)[:limit]

    sample = pixels[(GROUND_PLACES * len(pixels)).astype(int)].T.astype(np.float32, order="C")
    ground = _ground(sample, everything)
    if np.mean((ground.d2(sample) > least_d2) & (everything.d2(sample) <= least_d2)) < LARGE_SHARE / 2:
        return plain
    second = _blobs(rgb, ground, least_d2, stop)
    is_large = second["pixels"] >= LARGE_SHARE * len(pixels)
    large, small = second[is_large], second[~is_large & (second["peak"] > SMALL_MARGIN * least_d2)][:limit]
    large = large[~(iou(large["box"][:, None], plain["box"]) > SAME_IOU).any(axis=1)]
    if not len(large):
        return plain
    small = small[[not area(intersect(box, plain["box"])).any() for box in small["box"]]]  # the large one hid these too
    return np.concatenate([large, plain, small])[:limit]


def _ground(sample: Array, fit: Gaussian) -> Gaussian:
    """Narrow the fit to the most ordinary colours, then widen it again to all that are not far from those."""
    for _ in range(NARROWING_STEPS):
        d2 = fit.d2(sample)
        kept = d2 <= np.sort(d2)[int(GROUND_SHARE * len(d2))]
        fit = Gaussian.fit(sample.compress(kept, axis=1))
    for _ in range(MOST_WIDENING_STEPS):
        near = kept | (fit.d2(sample) < GROUND_D2)
        if (near == kept).all():
            break
        kept, fit = near, Gaussian.fit(sample.compress(near, axis=1))
    return fit


def _outliers(rgb: Array, background: Gaussian, least_d2: float, stop: Stop) -> list[Array]:
    """The rows, first columns, end columns and peaks of the horizontal runs of outlying pixels, in reading order."""
    height, width, _ = rgb.shape
    step = max(STRIP_PIXELS // width, 1)
    runs = []
    for top in range(0, height, step):
        stop.check()
        d2 = background.d2(rgb[top : top + step].reshape(-1, 3).T)
        hot = np.flatnonzero(d2 > least_d2)
        rows, columns = np.divmod(hot, width)
        firsts = np.flatnonzero((np.diff(hot, prepend=-2) > 1) | (columns == 0))
        lengths = np.diff(firsts, append=len(hot))
        runs.append(
            (rows[firsts] + top, columns[firsts], columns[firsts] + lengths, np.maximum.reduceat(d2[hot], firsts))
        )
    return [np.concatenate(column) for column in zip(*runs, strict=True)]


def _blobs(rgb: Array, background: Gaussian, least_d2: float, stop: Stop) -> Array:
    """A BLOB for each group of outlying pixels that are at most GAP apart, best first."""
    rows, starts, ends, peaks = _outliers(rgb, background, least_d2, stop)
    if not len(rows):
        return np.empty(0, BLOB)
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
    blobs = np.empty(len(firsts), BLOB)
    blobs["box"] = enclose(np.stack([starts, rows, ends, rows + 1], axis=1)[order], firsts)
    blobs["peak"] = np.maximum.reduceat(peaks[order], firsts)
    blobs["pixels"] = np.add.reduceat((ends - starts)[order], firsts)
    return best_first(blobs[blobs["pixels"] >= MIN_PIXELS], "peak")
