"""Works out from a section's records what was examined and what was not.

Ground counts as examined only if it is in an examined picture's footprint, and all else is a gap. So a record that is
late or lost can make searched ground look unsearched, but never the reverse.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.coverage.footprints import SectionGround, section_ground
from uav_runtime.report.coverage.shapes import outlines
from uav_runtime.report.finds.sighted import SightedPicture, sighted
from uav_runtime.report.records.attempts import Attempt, FileAttempts, is_best
from uav_runtime.report.records.namesakes import LoggedAircraft
from uav_runtime.report.records.places import rounded, tenths
from uav_runtime.report.records.provisional import standings
from uav_runtime.report.records.sections import SECTION_S, PictureWithDetections, Section, SectionEnds, Totals
from uav_runtime.report.records.times import RunClock, finite
from uav_runtime.report.tracks.link_layer import link_places
from uav_runtime.report.tracks.losses import task_series
from uav_runtime.report.tracks.pictures import SectionPictures
from uav_runtime.report.tracks.track import FlownTrack

DRAWN_TO_M = 1.0  # The page draws the examined ground this closely. What is left it draws exactly.
BINS_PER_DECADE = 24  # Latencies in ms are counted in bins of their logarithm. The page's figures.js repeats this.


class Digest(NamedTuple):
    section: Section
    ground: SectionGround
    pictures: list[tuple[SightedPicture, PictureWithDetections]]  # also those whose detections are all replaced


def digest(
    aircraft: LoggedAircraft,
    run: str,
    number: int,
    attempts: Sequence[Attempt],
    samples: Sequence[Sample],
    files: FileAttempts,
) -> Digest | None:
    """`attempts` and `samples` are those of the section and its margins, in any order."""
    samples = sorted(samples, key=attrgetter("at_s"))
    own_samples = [each for each in samples if finite(each.at_s) // SECTION_S == number]
    attempts = sorted(attempts, key=attrgetter("at_s", "id"))
    own = [each for each in attempts if each.at_s // SECTION_S == number]
    if not own and not own_samples:
        return None
    best = [each for each in attempts if is_best(each, files) and not each.only_check]
    numbered, own = own, [each for each in own if not each.only_check]
    clock = RunClock(samples)
    track = FlownTrack(samples, number, clock)
    pictures = SectionPictures(best, [each.at_s for each in best], number, track.way)
    heights_m = {each.id: height_m for each, height_m in zip(best, pictures.height_m.tolist(), strict=True)}
    replaced = [each for each in own if each.id not in heights_m]
    ground = section_ground(list(compress(best, pictures.own)), own_samples, replaced)
    finding = list(_with_detections(aircraft.runs[0].drone, own, heights_m, files, clock))
    last_sample = own_samples[-1] if own_samples else None
    latest: Attempt | Sample = last_sample or numbered[-1]
    section = Section(
        aircraft.label,
        run,
        number,
        track.lines(),
        pictures.trail(samples),
        outlines(ground.examined, DRAWN_TO_M),
        [*pictures.gaps(clock), *track.gaps(best, pictures, files)],
        [picture for _, picture in finding if any(picture.listed())],
        _totals(own, own_samples, replaced),
        SectionEnds(*track.ends(), last_sample, clock.of(latest), finite(latest.at_s), task_series(numbered, clock)),
        links=link_places(own_samples),
        provisional=outlines(ground.light, DRAWN_TO_M),
    )
    return Digest(section, ground, finding)


def _with_detections(
    drone: str, attempts: Sequence[Attempt], heights_m: Mapping[int, float], files: FileAttempts, clock: RunClock
) -> Iterator[tuple[SightedPicture, PictureWithDetections]]:
    """`heights_m` has the best attempts, by number."""
    finding = [each for each in attempts if each.detections]
    for attempt, placed in zip(finding, sighted((drone, each) for each in finding), strict=True):
        at = attempt.position
        picture = PictureWithDetections(
            attempt.id,
            clock.of(attempt),
            rounded(at.lon_deg, at.lat_deg, 7) if at else None,
            tenths(heights_m.get(attempt.id, at.height_m if at else None)),
            tenths(at.heading_deg) if at else None,
            attempt.workload,
            attempt.route,
            attempt.picture,
            attempt.detections,
            placed.sightings,
            bool(attempt.size and not attempt.view.lacks),
            standings(attempt, files) if attempt.light or attempt.id not in heights_m else [],
            attempt.size,
            placed.pixel_m,
            attempt.made_by,
        )
        yield placed, picture


def _totals(attempts: Sequence[Attempt], samples: Sequence[Sample], replaced: Sequence[Attempt]) -> Totals:
    latencies: dict[str, list[float]] = defaultdict(list)
    energy_j: dict[str, float] = defaultdict(float)
    for attempt in attempts:
        energy_j[attempt.energy_source] += attempt.energy_j
        if not attempt.why_missed:
            latencies[attempt.route].append(attempt.latency_s)
    bins = {
        route: dict(Counter((np.log10(np.maximum(each, 1e-3) * 1e3) * BINS_PER_DECADE).astype(int).tolist()))
        for route, each in latencies.items()
    }
    sent = {name: link.bytes_sent for name, link in samples[-1].links.items()} if samples else {}
    missed = dict(Counter(each.why_missed for each in attempts if each.why_missed))
    retried = sum(bool(each.why_missed) for each in replaced)
    light, light_replaced = (sum(each.light and not each.why_missed for each in some) for some in (attempts, replaced))
    return Totals(bins, dict(energy_j), missed, retried, len(replaced) - retried, sent, light - light_replaced)
