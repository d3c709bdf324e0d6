"""What the commands that reproduce a paper share: their options, and measuring, judging and saving."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol, TypeVar

import click
from rich.console import Console
from rich.table import Table

from uav_training.papers.claims import PaperClaim, claims_table, prepare_folder

R = TypeVar("R")
M = TypeVar("M", contravariant=True)
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="Of everything random.")


class Verdicts(Protocol[M]):
    """A paper's `verdicts` module."""

    def judge(self, measured: M) -> list[PaperClaim]: ...
    def to_json(self, measured: M, claims: list[PaperClaim]) -> dict[str, Any]: ...
    def draw(self, measured: M, folder: Path) -> None: ...
    def table(self, measured: M) -> Table: ...


def paper_command(readings: Iterable[str]) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(function: Callable[..., None]) -> click.Command:
        default = f"runs/{function.__name__}"
        for option in (
            seed_option,
            click.option("--out", type=FOLDER, default=default, help="For the figures and results.json."),
            click.option("--json", "as_json", is_flag=True, help="Print the results as JSON."),
            click.option("--reading", "only", type=click.Choice(list(readings)), help="Run this one, not all."),
            click.option("--quick", is_flag=True, help="Fewer seeds and shorter trainings: about five minutes."),
        ):
            function = option(function)
        return click.command(function)

    return decorate


def reproduce(
    measure: Callable[[R, Any, int, Callable[[str], None]], M],
    readings: Mapping[str, R],
    effort: Any,
    verdicts: Verdicts[M],
    only: str | None,
    as_json: bool,
    out: Path,
    seed: int,
) -> None:
    """`effort` is the dataclass that `measure` takes.

    The first reading that is run fills `out` and the top of results.json. Each later one gets a folder in `out`, and an
    entry in `other_readings`.
    """
    import matplotlib  # noqa: F401  # fail now, not after the trainings

    first, *others = [only] if only else readings
    folders = {first: out} | {name: out / name for name in others}
    for folder in folders.values():
        prepare_folder(folder)
    report: dict[str, Any] = {"version": 1, "seed": seed, **asdict(effort), "reading": first, "other_readings": {}}
    for name, folder in folders.items():
        click.echo(f"Reading: {name}", err=True)
        measured = measure(readings[name], effort, seed, lambda line: click.echo(line, err=True))
        claims = verdicts.judge(measured)
        entry = report if name == first else report["other_readings"].setdefault(name, {})
        entry |= verdicts.to_json(measured, claims)
        (out / "results.json").write_text(json.dumps(report, indent=2) + "\n")
        verdicts.draw(measured, folder)
        if not as_json:
            Console().print(claims_table(claims, f"Reading: {name}"), verdicts.table(measured))
    if as_json:
        click.echo(json.dumps(report, indent=2))
    click.echo(f"Figures and results.json are in {out}", err=True)
