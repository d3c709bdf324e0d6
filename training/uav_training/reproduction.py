"""What the commands that reproduce a paper share: their options, and measuring, judging and saving."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol, TypeVar

import click
from rich.console import Console
from rich.table import Table

from uav_training.claims import Claim, claims_table, prepare_folder

M = TypeVar("M", contravariant=True)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="Of everything random.")


class Findings(Protocol[M]):
    """A paper's `findings` module."""

    def judge(self, measured: M) -> list[Claim]: ...
    def to_json(self, measured: M, claims: list[Claim]) -> dict[str, Any]: ...
    def draw(self, measured: M, folder: Path) -> None: ...


def paper_command(function: Callable[[bool, bool, Path, int], None]) -> click.Command:
    folder, default = click.Path(file_okay=False, path_type=Path), f"runs/{function.__name__}"
    for option in (
        seed_option,
        click.option("--out", type=folder, default=default, help="For the figures and results.json."),
        click.option("--json", "as_json", is_flag=True, help="Print the results as JSON."),
        click.option("--quick", is_flag=True, help="Fewer seeds and shorter trainings: about two minutes."),
    ):
        function = option(function)
    return click.command(function)


def reproduce(
    measure: Callable[[Any, int, Callable[[str], None]], M],
    effort: Any,
    findings: Findings[M],
    as_json: bool,
    out: Path,
    seed: int,
    *more_tables: Callable[[M], Table],
) -> None:
    """`effort` is the dataclass that `measure` takes."""
    import matplotlib  # noqa: F401  # fail now, not after the trainings

    prepare_folder(out)
    measured = measure(effort, seed, lambda line: click.echo(line, err=True))
    claims = findings.judge(measured)
    report = json.dumps({"version": 1, "seed": seed, **asdict(effort), **findings.to_json(measured, claims)}, indent=2)
    (out / "results.json").write_text(report + "\n")
    findings.draw(measured, out)
    if as_json:
        click.echo(report)
    else:
        Console().print(claims_table(claims), *(table(measured) for table in more_tables))
    click.echo(f"Figures and results.json are in {out}", err=True)
