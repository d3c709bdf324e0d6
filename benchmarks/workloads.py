"""Times the worker pool and its workloads, and counts the planted people and tents that `anomaly` finds."""

import asyncio
import io
import statistics
import time
from pathlib import Path

import click
import msgspec
import numpy as np
import psutil
from PIL import Image, ImageDraw, ImageOps

from uav_runtime.common.detections import detections_in
from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads.boxes import iou
from uav_runtime.workloads.pool import WorkerResult, Workers
from uav_sitl.flights.scenes import PERSON_PX, found, scene
from uav_sitl.scenery.camera import Box
from uav_sitl.scenery.ground import JACKETS, body

TENT_SHARES = (0.02, 0.05, 0.1, 0.2)


async def started(config: WorkloadConfig) -> Workers:
    workers = Workers({"w": config}, 1, threads=1)
    await workers.start()
    return workers


async def ask(workers: Workers, payload: bytes, cancel_after_s: float | None = None) -> tuple[WorkerResult, float]:
    """The outcome, and the milliseconds to it from the request or from its cancellation."""
    done: asyncio.Future[WorkerResult] = asyncio.get_running_loop().create_future()
    since_s = time.perf_counter()
    call = workers.run("w", payload, done.set_result)
    if cancel_after_s is not None:
        await asyncio.sleep(cancel_after_s)
        since_s = time.perf_counter()
        call.cancel()
    return await done, (time.perf_counter() - since_s) * 1e3


async def output_of(workers: Workers, payload: bytes) -> object:
    outcome, _ = await ask(workers, payload)
    if outcome.kind != "ok":
        raise UserError(outcome.error)
    return msgspec.msgpack.decode(outcome.output)


def jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()


def peak_mib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


async def dispatch() -> None:
    workers = await started(WorkloadConfig(call="builtins:len"))
    for size, repeats in [(100, 3000), (100_000, 3000), (7_000_000, 200)]:
        payload = bytes(size)
        median_ms = statistics.median([(await ask(workers, payload))[1] for _ in range(repeats)])
        print(f"round trip of {size} bytes: {median_ms:.3f} ms")
    await workers.close()


async def speed(name: str, config: WorkloadConfig, pictures: dict[str, bytes]) -> None:
    since_s = time.perf_counter()
    workers = await started(config)
    print(f"{name}: ready in {time.perf_counter() - since_s:.2f} s")
    for size, payload in pictures.items():
        cpu_s = statistics.median([(await ask(workers, payload))[0].cpu_s for _ in range(3)])
        stop_ms = statistics.median([(await ask(workers, payload, cpu_s * part))[1] for part in (0.2, 0.4, 0.6)])
        print(f"  {size}: {cpu_s * 1e3:.0f} ms CPU, peak {peak_mib(*workers.pids)} MiB, cancels in {stop_ms:.1f} ms")
    worker = psutil.Process(*workers.pids)
    busy_s = sum(worker.cpu_times()[:2])
    await asyncio.sleep(1)
    print(f"  idle: {100 * (sum(worker.cpu_times()[:2]) - busy_s):.0f} % of a core")
    await workers.close()


def plant(rng: np.random.Generator, draw: ImageDraw.ImageDraw, x: float, y: float) -> Box:
    """Draws one of the bench's people on a photo, lying at any angle."""
    angle = rng.uniform(0, 2 * np.pi)
    along = PERSON_PX * np.array([np.cos(angle), np.sin(angle)])
    for start, end, width, colour in body(JACKETS[rng.integers(len(JACKETS))]):
        draw.line([*(start * along + (x, y)), *(end * along + (x, y))], colour, round(width * PERSON_PX))
    half_x, half_y = np.abs(along) / 2 + np.abs(along[::-1]) / 6
    return round(x - half_x), round(y - half_y), round(x + half_x), round(y + half_y)


async def planted(folder: Path) -> None:
    workers, rng = await started(WorkloadConfig()), np.random.default_rng(0)
    hits, clutter = [], []
    photos = sorted(folder.glob("*.jpg"))
    for path in photos * 5:  # with new places each time
        clutter.append(len(detections_in(await output_of(workers, path.read_bytes()))))
        image = Image.open(path).convert("RGB")
        places = rng.uniform(PERSON_PX, np.subtract(image.size, PERSON_PX), (4, 2))
        targets = [plant(rng, ImageDraw.Draw(image), x, y) for x, y in places]
        hits.append(found(targets, await output_of(workers, jpeg(image))))
    print(f"{folder.name}: found {sum(hits)} of {4 * len(hits)}; {np.mean(clutter):.1f} boxes per untouched photo")
    for share in TENT_SHARES:
        tents = [await finds_tent(workers, path, share, rng) for path in photos]
        print(f"  a tent over {share:.0%} of the photo: found {sum(tents)} of {len(tents)}")
    await workers.close()


async def finds_tent(workers: Workers, path: Path, share: float, rng: np.random.Generator) -> bool:
    """The tent is an orange square that is shaded from one side to the other."""
    image = Image.open(path).convert("RGB")
    side = round((share * image.width * image.height) ** 0.5)
    x, y = rng.integers(0, np.subtract(image.size, side)).tolist()
    tent = ImageOps.colorize(Image.linear_gradient("L"), (170, 85, 18), (245, 120, 25))
    image.paste(tent.resize((side, side)), (x, y))
    detections = detections_in(await output_of(workers, jpeg(image)))
    return any(iou(np.array(each.box), np.array([x, y, x + side, y + side])) >= 0.5 for each in detections)


@click.command(help=__doc__)
@click.option("--model", "models", multiple=True, help="Also time this ONNX model, with default settings.")
@click.argument("photo_folders", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(models: tuple[str, ...], photo_folders: tuple[Path, ...]) -> None:
    asyncio.run(dispatch())
    pictures = {"2 MP": scene(0).jpeg, "12 MP": scene(0, (4000, 3000)).jpeg}
    huge = jpeg(Image.open(io.BytesIO(pictures["12 MP"])).resize((16_000, 12_500), Image.Resampling.NEAREST))
    asyncio.run(speed("anomaly", WorkloadConfig(), pictures | {"200 MP": huge}))
    for model in models:
        asyncio.run(speed(Path(model).name, WorkloadConfig(model=model), pictures))
    for folder in photo_folders:
        asyncio.run(planted(folder))


if __name__ == "__main__":
    main()
