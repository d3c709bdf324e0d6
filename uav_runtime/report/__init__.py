"""What was found and what was not looked at: the edge's results store, the live page and the report.

Each run's records are cut into chunks of a few minutes, and each chunk is digested alone. The live page is sent the
digests that changed; the report holds them all.
"""

from collections.abc import Iterable
from pathlib import Path


def write_report(paths: Iterable[Path], out: Path) -> None:
    """One HTML page from any mix of log files, drones' or fleets' folders, and edges' folders or stores."""
    from uav_runtime.report.document import write_page
    from uav_runtime.report.gather import gather

    write_page(gather(paths), out)
