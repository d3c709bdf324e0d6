"""What `shrink_quality` does to bytes and detections: python -m benchmarks.lossy WORKLOAD_JSON PHOTO_FOLDER...

The reference is the model's own output on the lossless picture, not labels. A detection is kept if one of the same
label overlaps it by half.
"""

import json
import sys
from pathlib import Path

import msgspec
import numpy as np

from uav_runtime.common.detections import detections_in
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads import model
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.boxes import iou


def matched(these, those):
    return sum(
        any(this.label == that.label and iou(np.array(this.box), np.array(that.box)) >= 0.5 for that in those)
        for this in these
    )


def main(table, *folders):
    photos = [path.read_bytes() for folder in folders for path in sorted(Path(folder).iterdir())]
    print(f"{len(photos)} photos of {np.mean([len(photo) for photo in photos]) / 1e3:.0f} kB on average\n")
    print("| `shrink_quality` | Mean kB | Detections kept | New ones |\n|---|---|---|---|")
    reference = None
    for quality in (None, 95, 85, 70):
        config = msgspec.convert(json.loads(table) | {"shrink_quality": quality}, WorkloadConfig)
        workload = model.load(config, threads=2, gpu=False)
        payloads = [min(workload.shrink(photo, Stop()) or photo, photo, key=len) for photo in photos]
        found = [detections_in(workload.run(payload, Stop())) for payload in payloads]
        reference = reference or found
        kept = sum(map(matched, reference, found))
        new = sum(map(len, found)) - sum(map(matched, found, reference))
        size_kb = np.mean([len(payload) for payload in payloads]) / 1e3
        print(f"| {quality or 'Lossless'} | {size_kb:.0f} | {kept} of {sum(map(len, reference))} | {new} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
