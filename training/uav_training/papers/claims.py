"""A paper's claims with their verdicts, as a table or JSON, and the look of the redrawn figures."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from math import inf
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.table import Table
from rich.text import Text

from uav_runtime.common.errors import UserError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Verdict = Literal["holds", "fails", "inconclusive"]
VERDICT_COLOURS = {"holds": "green", "fails": "red", "inconclusive": "yellow"}
RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """A measured value with its 95 % interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f} to {self.high:.1f})"


def resamples(count: int) -> NDArray[np.int64]:
    """For a bootstrap: rows of `count` indices, drawn with replacement and the same every time."""
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))


def gain_pct(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """How far the mean of `ours` lies below that of `theirs`, by a paired bootstrap.

    Each is (runs,) or (training seeds, runs). Seeds and runs are both resampled.
    """
    pair = np.array(np.broadcast_arrays(np.atleast_2d(ours), np.atleast_2d(theirs)), float)
    rng = np.random.default_rng(0)
    seeds, runs = (rng.multinomial(count, np.full(count, 1 / count), RESAMPLES) for count in pair.shape[1:])
    totals = ((seeds @ pair) * runs).sum(axis=2)
    low, high = np.percentile(100 * (1 - totals[0] / totals[1]), [2.5, 97.5])
    return Estimate(float(100 * (1 - pair[0].sum() / pair[1].sum())), float(low), float(high))


@dataclass(frozen=True)
class PaperClaim:
    """Holds if the whole interval lies between `above` and `below`, and fails if none of it does."""

    figure: str
    text: str
    measured: Estimate
    above: float = 0.0
    below: float = inf
    unit: str = "%"
    where: str = ""  # which case `measured` is, for a claim about several

    @property
    def verdict(self) -> Verdict:
        if self.above < self.measured.low and self.measured.high < self.below:
            return "holds"
        if self.measured.high <= self.above or self.measured.low >= self.below:
            return "fails"
        return "inconclusive"

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"below": None if self.below == inf else self.below, "verdict": self.verdict}


def weakest(cases: Iterable[PaperClaim]) -> PaperClaim:
    """A claim about every case is as good as its worst case."""

    def strength(claim: PaperClaim) -> tuple[int, float]:
        margin = min(claim.measured.low - claim.above, claim.below - claim.measured.high)
        return ("fails", "inconclusive", "holds").index(claim.verdict), margin

    return min(cases, key=strength)


def claims_table(claims: Sequence[PaperClaim], title: str | None = None) -> Table:
    table = Table("Fig.", "Claim", "Measured (95 % interval)", "Verdict", title=title)
    for claim in claims:
        measured = f"{claim.measured} {claim.unit}\n{claim.where}".strip()
        verdict = Text(claim.verdict, VERDICT_COLOURS[claim.verdict])
        table.add_row(claim.figure, Text(claim.text), Text(measured), verdict)
    return table


def prepare_folder(folder: Path) -> None:
    """Finds out before training, not after, that the results cannot be saved."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error


@contextmanager
def figure(path: Path, title: str, panels: int = 1) -> Iterator[list["Axes"]]:
    """Yields a row of axes, then saves it. The nth line of each panel looks the same; the first panel is the legend."""
    import matplotlib
    from cycler import cycler
    from matplotlib.figure import Figure

    colours = ["#0072B2", "#D55E00", "#009E73", "#555555", "#E69F00", "#CC79A7", "#56B4E9"]  # after Okabe and Ito
    with matplotlib.rc_context():
        matplotlib.rc("axes", prop_cycle=cycler(color=colours, marker=list("os^vDPX")), grid=True)
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("grid", alpha=0.3)
        matplotlib.rc("lines", markersize=4)
        matplotlib.rc("font", size=9)
        drawing = Figure(figsize=(1.6 + 3.8 * panels, 3.4), layout="constrained")
        axes = list(drawing.subplots(1, panels, squeeze=False)[0])
        yield axes
        drawing.suptitle(title)
        drawing.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
        drawing.savefig(path, dpi=100)
