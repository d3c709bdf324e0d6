"""Counts the labelled targets that a workload finds in a folder of pictures, and its false boxes.

A box finds a target if its centre lies on the target and its longer side is at most three times the target's. Each box
finds one target at most. A box that lies on no target is false. The stricter count asks for an IoU of 0.5 instead.
"""

import asyncio
from collections import Counter
from pathlib import Path

import click
import numpy as np

from benchmarks.labelled import read_labels
from benchmarks.workloads import output_of, started
from uav_runtime.common.detections import detections_in
from uav_runtime.common.errors import UserError
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.boxes import iou
from uav_runtime.workloads.pictures import decode
from uav_sitl.flights.camera import choose_workload
from uav_sitl.flights.pictures import find_pictures

LOOSEST = 3  # a box this many times a target's length still shows the operator where to look
STRICT_IOU = 0.5  # as in PASCAL VOC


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


def _boxes(output, names):
    """Those of the detections that have one of these labels, or of all."""
    boxes = [each.box for each in detections_in(output) if not names or each.label in names]
    if not isinstance(output, dict) or "detections" not in output or None in boxes:
        raise UserError('the workload must give "detections", each with a "label" and a "box"')
    return boxes


async def measure(config, pictures, labels, names):
    workers, counts, seen = await started(config), Counter(), set()
    try:
        for picture in pictures:
            try:
                output = await output_of(workers, payload := picture.read_bytes())
                boxes = _boxes(output, names)
            except UserError as error:
                raise UserError(f"{picture}: {error}") from None
            upright = decode(payload, Stop(), lambda *size: 8)
            counts += score(labels.of(picture, upright.width, upright.height), boxes)
            seen |= {each.label for each in detections_in(output)}
    finally:
        await workers.close()
    if names and seen and not seen & set(names):
        click.echo(f"No box had such a label. The workload gave {', '.join(sorted(seen))}.", err=True)
    return counts


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("labels", type=click.Path(exists=True, path_type=Path))
@click.option("--config", type=click.Path(exists=True, path_type=Path), help="A file with [workloads] tables.")
@click.option("--workload", help="Which of them. By default the only one, or `anomaly`.")
@click.option("--model", type=click.Path(exists=True, path_type=Path), help="An ONNX model, with default settings.")
@click.option("--label", "names", multiple=True, help="Count only the workload's boxes with this label.")
@click.option("--class", "classes", multiple=True, type=int, help="Count only the YOLO labels of this class.")
def main(folder, labels, config, workload, model, names, classes):
    try:
        pictures = find_pictures(folder)
        truth = read_labels(labels, pictures, classes)
        counts = asyncio.run(measure(choose_workload(workload, config, model)[1], pictures, truth, names))
    except UserError as error:
        raise click.ClickException(str(error)) from None
    recall = f" ({counts['found'] / counts['targets']:.1%})" if counts["targets"] else ""
    print(f"{len(pictures)} pictures: found {counts['found']} of {counts['targets']} targets{recall}")
    print(f"at an IoU of {STRICT_IOU}: {counts['strict']}")
    print(f"false boxes: {counts['false']} ({counts['false'] / len(pictures):.1f} a picture)")


if __name__ == "__main__":
    main()
