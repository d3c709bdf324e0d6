"""Counts the labelled targets that a workload finds in a folder of pictures, and its false boxes.

A box finds a target if its centre lies on the target and its longer side is at most three times the target's. Each box
finds one target at most. A box that lies on no target is false. The stricter count asks for an IoU of 0.5 instead.

With --light, it also examines each picture's light copy, and compares the two on the pictures that get one. The 95 %
interval comes from resampling those pictures.
"""

import asyncio
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from benchmarks.labelled import read_labels
from benchmarks.workloads import output_of, started
from uav_runtime.common.detections import detections_in
from uav_runtime.common.errors import UserError
from uav_runtime.report.records.provisional import same_objects
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.boxes import iou
from uav_runtime.workloads.light import light_copy
from uav_runtime.workloads.pictures import decode
from uav_sitl.flights.camera import choose_workload
from uav_sitl.flights.pictures import find_pictures

LOOSEST = 3  # a box this many times a target's length still shows the operator where to look
STRICT_IOU = 0.5  # as in PASCAL VOC
RESAMPLINGS = 10_000


def score(targets, boxes):
    """The counts for one picture. `boxes` come best first."""
    targets, boxes = np.reshape(targets, (1, -1, 4)), np.reshape(boxes, (-1, 1, 4))
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    box_side, target_side = ((each[..., 2:] - each[..., :2]).max(axis=-1) for each in (boxes, targets))
    on_target = ((targets[..., :2] <= centres) & (centres <= targets[..., 2:])).all(axis=-1)
    on_target &= box_side <= LOOSEST * target_side
    overlaps = iou(boxes, targets)
    return Counter(
        targets=targets.shape[1],
        found=_paired(on_target, overlaps),
        strict=_paired(overlaps >= STRICT_IOU, overlaps),
        false=int((~on_target.any(axis=1)).sum()),
    )


def _paired(allowed, overlaps):
    """How many targets are taken when each box in turn takes the free one that it overlaps most."""
    free = np.ones(allowed.shape[1], bool)
    for choices, overlap in zip(allowed, overlaps, strict=True):
        if (choices & free).any():
            free[np.where(choices & free, overlap, -1).argmax()] = False
    return int((~free).sum())


def _detections(output, names):
    """Those of the detections that have one of these labels, or of all."""
    chosen = [each for each in detections_in(output) if not names or each.label in names]
    if not isinstance(output, dict) or "detections" not in output or not all(each.box for each in chosen):
        raise UserError('the workload must give "detections", each with a "label" and a "box"')
    return chosen


async def measure(config, pictures, labels, names, qualities):
    """The counts of all the pictures, and by quality, those of each picture that gets a light copy."""
    workers, counts, seen, copies = await started(config), Counter(), set(), defaultdict(list)
    try:
        for picture in pictures:
            try:
                output = await output_of(workers, payload := picture.read_bytes())
                exact = _detections(output, names)
            except UserError as error:
                raise UserError(f"{picture}: {error}") from None
            upright = decode(payload, Stop(), lambda *size: 8)
            targets = labels.of(picture, upright.width, upright.height)
            counts += (its := score(targets, [each.box for each in exact]))
            seen |= {each.label for each in detections_in(output)}
            for quality in qualities:
                if copy := light_copy(payload, replace(config, light_quality=quality), Stop()):
                    light = _detections(await output_of(workers, copy), names)
                    row = score(targets, [each.box for each in light])
                    row.update(exact=its["found"], exact_false=its["false"], size=len(copy), exact_size=len(payload))
                    row.update(boxes=len(light), confirmed=len(same_objects(light, exact)))
                    copies[quality].append(row)
    finally:
        await workers.close()
    if names and seen and not seen & set(names):
        click.echo(f"No box had such a label. The workload gave {', '.join(sorted(seen))}.", err=True)
    return counts, copies


def _compared(rows):
    if not rows:
        return "no picture gets a light copy"
    total = sum(rows, Counter())
    found = np.array([(row["found"], row["exact"]) for row in rows])
    light, exact = found[np.random.default_rng(0).integers(len(rows), size=(RESAMPLINGS, len(rows)))].sum(axis=1).T
    ratio = "no ratio"
    if total["exact"]:
        low, high = np.percentile(light[exact > 0] / exact[exact > 0], [2.5, 97.5])
        ratio = f"{total['found'] / total['exact']:.3f} ({low:.2f}-{high:.2f})"
    return (
        f"{len(rows)} copies keep {total['size'] / total['exact_size']:.2f} of the bytes; "
        f"found {total['found']} for {total['exact']}, {ratio}; "
        f"false boxes {total['false']} for {total['exact_false']}; "
        f"the exact pictures confirm {total['confirmed']} of {total['boxes']} boxes"
    )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("labels", type=click.Path(exists=True, path_type=Path))
@click.option("--config", type=click.Path(exists=True, path_type=Path), help="A file with [workloads] tables.")
@click.option("--workload", help="Which of them. By default the only one, or `anomaly`.")
@click.option("--model", type=click.Path(exists=True, path_type=Path), help="An ONNX model, with default settings.")
@click.option("--label", "names", multiple=True, help="Count only the workload's boxes with this label.")
@click.option("--class", "classes", multiple=True, type=int, help="Count only the YOLO labels of this class.")
@click.option("--light", "qualities", multiple=True, type=click.IntRange(10, 100), help="A `light_quality` to try.")
def main(folder, labels, config, workload, model, names, classes, qualities):
    try:
        pictures = find_pictures(folder)
        truth = read_labels(labels, pictures, classes)
        _, table = choose_workload(workload, config, model)
        counts, copies = asyncio.run(measure(table, pictures, truth, names, qualities))
    except UserError as error:
        raise click.ClickException(str(error)) from None
    recall = f" ({counts['found'] / counts['targets']:.1%})" if counts["targets"] else ""
    print(f"{len(pictures)} pictures: found {counts['found']} of {counts['targets']} targets{recall}")
    print(f"at an IoU of {STRICT_IOU}: {counts['strict']}")
    print(f"false boxes: {counts['false']} ({counts['false'] / len(pictures):.1f} a picture)")
    for quality in qualities:
        print(f"light_quality = {quality}: {_compared(copies[quality])}")


if __name__ == "__main__":
    main()
