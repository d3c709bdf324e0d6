"""Works out from a chunk's records what was examined and what was not.

A picture vouches only for the ground near it. Whatever no picture vouches for is a gap, so a record that is late or
lost can make searched ground look unsearched, but never the reverse.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import CHUNK_S, Chunk, Ends, Find, Run, Totals
from uav_runtime.report.pictures import Pictures
from uav_runtime.report.places import Clock, tenths
from uav_runtime.report.shots import Shot, finite, repeated, superseded
from uav_runtime.report.track import Stills, Track

BINS_PER_DECADE = 24  # of latency in ms; the page's tables repeat it


def digest(run: Run, number: int, shots: Sequence[Shot], samples: Sequence[Sample], stills: Stills) -> Chunk | None:
    """`shots` and `samples` are those in the chunk's window, in any order."""
    samples = sorted(samples, key=attrgetter("at_s"))
    own_samples = [each for each in samples if finite(each.at_s) // CHUNK_S == number]
    shots = sorted(shots, key=attrgetter("at_s", "id"))
    own = [each for each in shots if each.at_s // CHUNK_S == number]
    if not own and not own_samples:
        return None
    standing = [
        each for each in shots if not (each.why and each.picture and superseded(each, stills.named(each.picture)))
    ]
    clock = Clock(samples)
    pictures = Pictures(standing, number)
    track = Track(samples, number, clock)
    retried = len(own) - sum(pictures.own)
    finds = [
        each for each in own if each.detections and not (each.picture and repeated(each, stills.named(each.picture)))
    ]
    latest: Shot | Sample = own_samples[-1] if own_samples else own[-1]
    return Chunk(
        run.drone,
        run.name,
        number,
        track.lines(),
        pictures.trail(samples),
        [*pictures.gaps(clock), *track.gaps(pictures, stills)],
        [_find(each, clock) for each in finds],
        _totals(own, own_samples, retried),
        Ends(*track.ends(), own_samples[-1] if own_samples else None, clock.of(latest), finite(latest.at_s)),
    )


def _find(shot: Shot, clock: Clock) -> Find:
    at = shot.position
    return Find(
        shot.id,
        clock.of(shot),
        (round(at.lon_deg, 7), round(at.lat_deg, 7)) if at else None,
        tenths(at.height_m) if at else None,
        tenths(at.heading_deg) if at else None,
        shot.workload,
        shot.route,
        shot.picture,
        shot.detections,
    )


def _totals(shots: Sequence[Shot], samples: Sequence[Sample], retried: int) -> Totals:
    latencies: dict[str, list[float]] = defaultdict(list)
    energy_j: dict[str, float] = defaultdict(float)
    for shot in shots:
        energy_j[shot.energy_source] += shot.energy_j
        if not shot.why:
            latencies[shot.route].append(shot.latency_s)
    bins = {
        route: dict(Counter((np.log10(np.maximum(each, 1e-3) * 1e3) * BINS_PER_DECADE).astype(int).tolist()))
        for route, each in latencies.items()
    }
    sent = {name: link.bytes_sent for name, link in samples[-1].links.items()} if samples else {}
    return Totals(bins, dict(energy_j), dict(Counter(each.why for each in shots if each.why)), retried, sent)
