"""How many finds a real survey's detections make, with a sheet of the merged crops to look through.

    python -m benchmarks.merging STILLS OUT [--looks-down]

The stills go through a real daemon's watched folder, and then into the report. OUT keeps the fleet, and is used again
if it has one. In its `merged-N.png`, each group of crops is one find, beside its number.

It also tries how a dismissal would pass on. The first half of each find's crops stand for what was dismissed, and are
held against its later ones: as they are, with a figure painted on, and swapped for another find's.
"""

import io
import random
import time
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw

from uav_runtime.report.finds import appearance
from uav_runtime.report.finds.ledger import MOST_EXAMPLES
from uav_runtime.report.finds.located import Seen
from uav_runtime.report.gather import SearchReport, gather
from uav_runtime.report.summary import summary
from uav_runtime.workloads.crops import CELL_PX, CELLS_PER_ROW, CONTEXT
from uav_sitl.bench import Bench
from uav_sitl.processes import wait_for

SHEET_PX = (1400, 1330)
NUMBER_PX = 30
CLOTHES = {"red": "#c82828", "navy": "#1e2850", "khaki": "#827855", "grey": "#78787d", "black": "#191919"}


def examine(stills: Path, out: Path, looks_down: bool) -> None:
    count = sum(path.suffix.lower() in (".jpg", ".jpeg") for path in stills.iterdir())
    config = {"watch": {"folder": str(stills.absolute())}} | ({"camera": {"pitch_deg": -90}} if looks_down else {})
    with Bench(out, radios=False, drone=config) as bench:
        bench.start()
        (drone,) = bench.drones
        wait_for(lambda: drone.status()["watch"]["done"] == count, "the stills", 10 * count)
        wait_for(lambda: drone.status()["delivery"]["all_delivered"], "their records", 60)


def draw_merged(report: SearchReport, out: Path) -> None:
    sheets, (x, y) = [Image.new("RGB", SHEET_PX, "white")], (0, 0)
    for find in (each for each in report.finds if len(each.sightings) > 1):
        for index, seen in enumerate([None, *find.sightings]):
            needs_px = NUMBER_PX + CELL_PX * min(len(find.sightings), 8) if index == 0 else CELL_PX
            if x + needs_px > SHEET_PX[0]:
                x, y = 0, y + CELL_PX + 6
            if y + CELL_PX > SHEET_PX[1]:
                sheets, y = [*sheets, Image.new("RGB", SHEET_PX, "white")], 0
            if seen is None:
                ImageDraw.Draw(sheets[-1]).text((x + 6, y + 26), str(find.number), "black")
            elif crops := report.sheets.kept.get(seen[:3]):
                top, left = (CELL_PX * each for each in divmod(seen.cell, CELLS_PER_ROW))
                sheets[-1].paste(Image.open(io.BytesIO(crops)).crop((left, top, left + CELL_PX, top + CELL_PX)), (x, y))
            x += CELL_PX if seen else NUMBER_PX
    for number, sheet in enumerate(sheets, 1):
        sheet.save(out / f"merged-{number}.png")


def try_dismissals(report: SearchReport) -> dict[str, list[bool]]:
    """For each kind of later crop, whether each would inherit the dismissal."""
    pictures = {(each.drone, each.run, its.task): its for each in report.sections for its in each.with_detections}
    rng = random.Random(1)

    def crop(seen: Seen, colour: str | None = None, length: float = 0.0) -> appearance.Crop | None:
        """The figure's `length` is a share of the box."""
        picture, sheet = pictures[seen[:3]], Image.open(io.BytesIO(report.sheets.kept[seen[:3]]))
        where = seen.cell, picture.detections[seen.cell].box, picture.size
        if (plain := appearance.crop_in(np.asarray(sheet), *where)) and colour:
            box_px, corner = plain.side_px / CONTEXT, CELL_PX * np.array(divmod(seen.cell, CELLS_PER_ROW)[::-1])
            middle = corner + plain.middle + [rng.uniform(-0.3, 0.3) * box_px for _ in "xy"]
            half = length * box_px * np.array(rng.sample([0.5, 0.2], 2))
            ImageDraw.Draw(sheet).ellipse([*(middle - half), *(middle + half)], colour)
            return appearance.crop_in(np.asarray(sheet), *where)
        return plain

    inherits = defaultdict(list)
    for find in (each for each in report.finds if len(each.sightings) > 1):
        seen, half = sorted(find.sightings), (len(find.sightings) + 1) // 2
        examples = list(filter(None, map(crop, seen[:half][-MOST_EXAMPLES:])))
        later = [("the same object", crop(each)) for each in seen[half:][:3]]
        later.append(("another find", crop(rng.choice([each for each in report.finds if each != find]).sightings[0])))
        for name, colour in CLOTHES.items():
            later += [(f"{name} figure, {share} of the box", crop(seen[half], colour, share)) for share in (0.9, 0.4)]
        for name, each in later:
            inherits[name].append(bool(each) and any(appearance.alike(each, example) for example in examples))
    return inherits


@click.command(help=__doc__)
@click.argument("stills", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--looks-down", is_flag=True, help="Give the drone a [camera] table.")
def main(stills: Path, out: Path, looks_down: bool) -> None:
    if not out.exists():
        examine(stills, out, looks_down)
    began = time.process_time()
    report = gather([out])
    click.echo("\n".join(summary(report)) + f"\nThe report took {time.process_time() - began:.1f} s of CPU")
    draw_merged(report, out)
    for name, inherits in try_dismissals(report).items():
        click.echo(f"A dismissal passes to {sum(inherits)} of {len(inherits)}: {name}")


if __name__ == "__main__":
    main()
