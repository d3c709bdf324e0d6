"""Counts the blind pictures that are caught, and the sound ones that are called blind.

python -m benchmarks.blindness PHOTO_FOLDER...

The faults, the snow and the water are made. The thresholds were tuned on the first, third and so on of each folder's
pictures, and this takes the others. A folder's pictures are also taken as a flight, in the order of their names.
"""

import io
import time
from collections import Counter, defaultdict
from pathlib import Path

import av
import click
import numpy as np

from benchmarks import made_pictures as made
from uav_runtime.common.result import Position
from uav_runtime.ground.repeats import Repeats
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.inspection import inspect
from uav_runtime.workloads.pictures import decode

CHANGED_EVERY = 3  # One picture in this many is given each change.
MADE = 60  # of each kind that is made from nothing
STEP_DEG = 0.0003  # 33 m between pictures
SOUND = {
    "dusk, a mean level of 25": lambda image, rng: made.exposed(image, 25),
    "bright, a mean level of 190": lambda image, rng: made.exposed(image, 190),
    "soft, by 0.1 % of the width": lambda image, rng: made.defocused(image, 0.001),
    "smeared by 0.5 %": lambda image, rng: made.smeared(image, 0.005, rng.uniform(0, 180)),
    "30 % covered": lambda image, rng: made.covered(image, 0.3, 3),
}
BLIND = {
    "night, a mean level of 4": lambda image, rng: made.exposed(image, 4),
    "70 % covered": lambda image, rng: made.covered(image, 0.7, rng.integers(25)),
    "70 % in glare": lambda image, rng: made.covered(image, 0.7, 255),
    "overexposed, to a mean of 600": lambda image, rng: made.exposed(image, 600),
    "defocused by 0.3 %": lambda image, rng: made.defocused(image, 0.003),
    "defocused by 0.6 %, with a caption": lambda image, rng: made.stamped(made.defocused(image, 0.006)),
    "defocused by 1.5 %": lambda image, rng: made.defocused(image, 0.015),
    "smeared by 3 %": lambda image, rng: made.smeared(image, 0.03, rng.uniform(0, 180)),
    "smeared by 6 %": lambda image, rng: made.smeared(image, 0.06, rng.uniform(0, 180)),
}


def inspected(payload):
    return inspect(payload, None, [], Stop())[0]


def through_video(image, quantiser):
    """The picture twice, as two key frames of H.264 of different quality give it."""
    for quality in (quantiser - 4, quantiser):
        codec = av.CodecContext.create("libx264", "w")
        codec.width, codec.height, codec.pix_fmt = image.width // 2 * 2, image.height // 2 * 2, "yuv420p"
        codec.options = {"qp": str(quality), "preset": "veryfast", "threads": "1"}
        packets = [*codec.encode(av.VideoFrame.from_image(image)), *codec.encode(None)]
        decoder = av.CodecContext.create("h264", "r")
        [frame] = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
        frame.to_image().save(file := io.BytesIO(), "PPM")
        yield file.getvalue()


def flown(inspections):
    """Each picture's verdict, if they were taken in a line."""
    repeats = Repeats()
    for number, each in enumerate(inspections):
        position = Position(STEP_DEG * number, 0.0, None, 60.0)
        yield each.check.blind or ("frozen" if repeats.is_frozen(each.signature, number, position, None) else None)


@click.command(help=__doc__)
@click.option("--tuning", is_flag=True, help="Take the pictures that the thresholds were tuned on.")
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(tuning, folders):
    rng, sound, blind, times_s = np.random.default_rng(int(tuning)), defaultdict(list), defaultdict(list), []
    for folder in folders:
        files = sorted(each for each in folder.iterdir() if each.suffix.lower() in (".jpg", ".png"))[not tuning :: 2]
        inspections = []
        for number, file in enumerate(files):
            picture = decode(file.read_bytes(), Stop(), lambda *sides: 4 if max(sides) > 3000 else 1)
            began = time.thread_time()
            inspections.append(inspect(b"", picture, [], Stop())[0])
            times_s.append(time.thread_time() - began)
            if number % CHANGED_EVERY:
                continue
            (image := picture.image).thumbnail((made.SIZE[0],) * 2)
            for verdicts, changes in (sound, SOUND), (blind, BLIND):
                for name, change in changes.items():
                    verdicts[name].append(inspected(made.photographed(change(image, rng), rng)).check.blind)
            for quantiser in (26, 34):
                *_, verdict = flown(map(inspected, through_video(image, quantiser)))
                blind[f"frozen, through H.264 at a quantiser of {quantiser}"].append(verdict)
        sound["/".join(folder.parts[-2:])] = list(flown(inspections))
    for ground in (made.snow, made.water, made.plain_ground):
        payloads = (made.photographed(ground(rng), rng, noise=rng.choice([0, 1.5])) for _ in range(MADE))
        sound[f"made {ground.__name__.replace('_', ' ')}"] = list(flown(map(inspected, payloads)))
    for number in range(MADE):
        cap = made.stamped(made.lens_cap(rng)) if number % 2 else made.lens_cap(rng)
        blind["made lens cap"].append(inspected(made.photographed(cap, rng, 0, int(rng.uniform(50, 90)))).check.blind)
    for title, verdicts in ("Sound", sound), ("Blind", blind):
        print(f"| {title} pictures | Called blind | As |\n|---|---|---|")
        for name, found in verdicts.items():
            kinds = Counter(filter(None, found))
            print(f"| {name} | {kinds.total()} of {len(found)} | {', '.join(f'{n} {k}' for k, n in kinds.items())} |")
        print()
    print(f"Checking a picture that is already decoded takes a median {1000 * np.median(times_s):.1f} ms.")


if __name__ == "__main__":
    main()
