"""The long fault campaign: python -m benchmarks.campaign. As root, with libfaketime installed, it has every fault."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import click

from benchmarks.campaign.rounds import Campaign, CampaignResult

LONG_LIFE_ROUNDS = 8
MOST_GROWTH = {"MiB": 8.0, "descriptors": 4.0}


def growth(outcome: CampaignResult) -> None:
    """Compares each long-lived process's last quarter with its second. In the first it is still warming up."""
    for (name, _), rounds in outcome.footprints.items():
        if len(rounds) >= LONG_LIFE_ROUNDS:
            quarter = len(rounds) // 4
            for (unit, most), series in zip(MOST_GROWTH.items(), zip(*rounds, strict=True), strict=True):
                early, late = statistics.median(series[quarter : 2 * quarter]), statistics.median(series[-quarter:])
                click.echo(f"{name}, over {len(rounds)} rounds: {early:g} -> {late:g} {unit}, of {series}")
                if late - early > most:
                    outcome.problems["growth"].append(f"{name}: {series} {unit}")


@click.command()
@click.option("--seed", default=1)
@click.option("--faults", default=1000, help="At least this many.")
@click.option("--tasks", default=100_000, help="At least this many.")
@click.option("--unprivileged", is_flag=True, help="Use no namespace or mount, even as root.")
def main(seed: int, faults: int, tasks: int, unprivileged: bool) -> None:
    folder, began_at = Path(tempfile.mkdtemp(prefix="uav-campaign-")), time.monotonic()

    def say(line: str) -> None:
        click.echo(f"{time.monotonic() - began_at:4.0f} s  {line}", err=True)

    outcome = Campaign(folder, seed, frames_per_s=110, privileged=not unprivileged, say=say).run(faults, tasks)
    for name, count in sorted(outcome.faults.items()):
        click.echo(f"{count:5}  {name}")
    for name, need in outcome.left_out.items():
        click.echo(f"LEFT OUT, for want of {need}: {name}")
    click.echo(f"{outcome.faults.total()} faults of {len(outcome.faults)} kinds in {time.monotonic() - began_at:.0f} s")
    click.echo(f"{outcome.answers.total()} tasks answered: {dict(outcome.answers)}")
    click.echo(f"{outcome.cut_off} more were under way when their daemon was killed, and ended in an error")
    click.echo(f"the latest answer came {outcome.latest_s:.2f} s after its deadline")
    click.echo(f"the slowest recovery took {outcome.slowest_recovery_s:.1f} s; load average {os.getloadavg()[1]:.1f}")
    click.echo(f"{outcome.finds} finds, of which {outcome.finds_destroyed} went with an outbox that was destroyed")
    growth(outcome)
    if outcome.problems:
        raise click.ClickException(f"{outcome.describe_problems()}\nThe logs are in {folder}")
    click.echo("No task was unanswered, doubled or mixed up.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
