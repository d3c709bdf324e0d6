"""Works out from a chunk's records what was examined and what was not.

A picture vouches only for the ground near it. Whatever no picture vouches for is a gap, so a record that is late or
lost can make searched ground look unsearched, but never the reverse.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.attempts import Stills, stands
from uav_runtime.report.chunks import CHUNK_S, Chunk, Ends, Find, Totals
from uav_runtime.report.losses import numbers_in
from uav_runtime.report.pictures import Pictures
from uav_runtime.report.places import Clock, tenths
from uav_runtime.report.shots import Shot, finite
from uav_runtime.report.track import Track

BINS_PER_DECADE = 24  # of latency in ms; the page's tables repeat it


def digest(
    label: str, run: str, number: int, shots: Sequence[Shot], samples: Sequence[Sample], stills: Stills
) -> Chunk | None:
    """`shots` and `samples` are those in the chunk's window, in any order."""
    samples = sorted(samples, key=attrgetter("at_s"))
    own_samples = [each for each in samples if finite(each.at_s) // CHUNK_S == number]
    shots = sorted(shots, key=attrgetter("at_s", "id"))
    own = [each for each in shots if each.at_s // CHUNK_S == number]
    if not own and not own_samples:
        return None
    standing = [each for each in shots if stands(each, stills)]
    clock = Clock(samples)
    track = Track(samples, number, clock)
    pictures = Pictures(standing, [each.at_s for each in standing], number, track.way)
    finds = [
        _find(shot, pictures.height_m.item(index), clock)
        for index, shot in enumerate(standing)
        if shot.detections and pictures.own[index]
    ]
    standing_ids = {each.id for each in standing}
    replaced = [each for each in own if each.id not in standing_ids]
    last_sample = own_samples[-1] if own_samples else None
    latest: Shot | Sample = last_sample or own[-1]
    return Chunk(
        label,
        run,
        number,
        track.lines(),
        pictures.trail(samples),
        [*pictures.gaps(clock), *track.gaps(standing, pictures, stills)],
        finds,
        _totals(own, own_samples, replaced),
        Ends(*track.ends(), last_sample, clock.of(latest), finite(latest.at_s), numbers_in(own, clock)),
    )


def _find(shot: Shot, height_m: float, clock: Clock) -> Find:
    at = shot.position
    return Find(
        shot.id,
        clock.of(shot),
        (round(at.lon_deg, 7), round(at.lat_deg, 7)) if at else None,
        tenths(height_m),
        tenths(at.heading_deg) if at else None,
        shot.workload,
        shot.route,
        shot.picture,
        shot.detections,
    )


def _totals(shots: Sequence[Shot], samples: Sequence[Sample], replaced: Sequence[Shot]) -> Totals:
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
    missed = dict(Counter(each.why for each in shots if each.why))
    retried = sum(bool(each.why) for each in replaced)
    return Totals(bins, dict(energy_j), missed, retried, len(replaced) - retried, sent)
