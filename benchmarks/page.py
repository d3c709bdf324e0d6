"""How quickly the live page opens on a large search, and how soon a verdict shows on this device and on another.

    python -m benchmarks.page [--finds 20000] [--drones 10] [--keep DIR]

A real edge serves the synthetic flights of `benchmarks.report` to two Chromiums on this machine. They have no
overviews, so each detection is a find. The page is open once its list has every find, with crops, and whole once the
map has all the ground. A verdict is timed from the key's press to the frame that shows it. Each figure is a median.
"""

import contextlib
import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import click
import psutil

from benchmarks.browser import DOWN, Browser, missing_browser, until
from benchmarks.report import write_fleet
from uav_runtime.report.finds import keeper
from uav_runtime.report.importing import import_into
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.searches.filing import Filing
from uav_runtime.report.storage.store import Store
from uav_runtime.system.page_link import read_link
from uav_sitl.bench import Bench

FINDS_PER_S = 3.75  # of one drone, when every stretch of its flight has objects
OPENINGS, VERDICTS = 3, 7
PATIENCE_S = 1800
# Run before the page's own scripts. `shownAt(name, test)` notes the time of the first frame for which the test holds.
WATCHER = """
window.times = {};
addEventListener("keydown", (event) => (times.pressed = performance.timeOrigin + event.timeStamp), true);
window.shownAt = (name, test) => {
  const note = () => (times[name] = performance.timeOrigin + performance.now());
  const look = () => test() && (watcher.disconnect(), requestAnimationFrame(() => setTimeout(note)));
  const watcher = new MutationObserver(look);
  delete times[name];
  watcher.observe(document, { subtree: true, childList: true, attributes: true });
};
const has = (selector, text) => document.querySelector(selector)?.textContent.includes(text);
shownAt("open", () => has("#find-counts", "FINDS finds") && document.querySelector(".row .crop img"));
shownAt("whole", () => has("#caption", "examined") && !has("#alerts", "Loading"));
"""


def fill_store(folder: Path, drones: int, finds: int) -> None:
    write_fleet(folder / "logs", drones, round(finds / drones / FINDS_PER_S), 1.0, overviews=False)
    keeper.OVERVIEW_WAIT_S = 0.0  # None will come.
    with contextlib.closing(Filing(folder / "state")) as filing:
        import_into(filing, [folder / "logs"], [])
    with contextlib.closing(Store(folder / "state")) as store:
        updates = PageUpdates(store)
        updates.work(whole=True)
        (folder / "count").write_text(str(len(updates.finds.all())))


def cpu_s() -> float:
    """Of the edge and the browsers."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def shown_at(browser: Browser, name: str) -> float:
    return until(lambda: browser.run(f"return times.{name}"), name, PATIENCE_S)


def time_opening(browser: Browser, url: str) -> tuple[float, float, float]:
    browser.open("about:blank")
    browser.devtools("Network.clearBrowserCache")
    began = cpu_s()
    browser.open(url)
    start = browser.run("return performance.timeOrigin")
    return (shown_at(browser, "open") - start) / 1e3, (shown_at(browser, "whole") - start) / 1e3, cpu_s() - began


def time_verdict(here: Browser, there: Browser) -> tuple[float, float]:
    here.press(DOWN)
    number = here.wait("document.querySelector('.row.chosen')?.dataset.number")
    time.sleep(0.5)  # as the operator looks
    for browser in (here, there):
        browser.run(f"shownAt('kept', () => document.querySelector('.row.kept[data-number=\"{number}\"]'))")
    here.press("k")
    time.sleep(0.5)
    pressed = here.run("return times.pressed")
    return shown_at(here, "kept") - pressed, shown_at(there, "kept") - pressed


def measure(folder: Path, scratch: Path) -> dict[str, float]:
    count = int((folder / "count").read_text())
    with Bench(scratch / "fleet", radios=False) as bench, Browser() as here, Browser() as there:
        shutil.copytree(folder / "state", bench.edge.folder / "state", dirs_exist_ok=True)
        bench.edge.launch()
        bench.edge.wait_until_ready()
        url = read_link(bench.edge.folder / "state").url
        for browser in (here, there):
            browser.use("laptop")
            browser.devtools("Page.addScriptToEvaluateOnNewDocument", source=WATCHER.replace("FINDS", f"{count:,}"))
        figures = {"finds": count, "after_edge_restart_s": time_opening(here, url)[0]}
        openings = zip(*(time_opening(here, url) for _ in range(OPENINGS)), strict=True)
        figures |= dict(zip(("open_s", "whole_s", "whole_cpu_s"), map(median, openings), strict=True))
        time_opening(there, url)
        verdicts = zip(*(time_verdict(here, there) for _ in range(VERDICTS)), strict=True)
        return figures | dict(zip(("verdict_ms", "verdict_elsewhere_ms"), map(median, verdicts), strict=True))


@click.command(help=__doc__)
@click.option("--finds", default=20_000)
@click.option("--drones", default=10)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the search in this folder, or use the one there.")
def main(finds: int, drones: int, keep: Path | None) -> None:
    if why := missing_browser():
        raise click.ClickException(why)
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        if not (folder / "count").exists():
            fill_store(folder, drones, finds)
        figures = measure(folder, Path(scratch))
    click.echo(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
