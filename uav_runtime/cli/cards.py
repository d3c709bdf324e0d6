"""The part of `uav-runtime import` that restores a recovered card's searches, and examines its pictures."""

from collections.abc import Sequence
from pathlib import Path

import click

from uav_runtime.cli.common import printable
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.drone.recovered.examining import CardExaminer
from uav_runtime.drone.recovered.keeping import import_kept
from uav_runtime.drone.recovered.reading import RecoveredCard, WaitingFile, state_folders
from uav_runtime.edge.setup import edge_workers
from uav_runtime.report.searches.filing import Filing
from uav_runtime.report.sources import passing_over
from uav_runtime.system import service


def restore_from_cards(filing: Filing, paths: Sequence[Path], unread: list[str]) -> None:
    for folder in state_folders(paths):
        with passing_over(unread):
            if (kept := import_kept(folder, filing)) and kept[1]:
                click.echo(printable(f"{kept[0]}: {kept[1]} new record(s) from those that it had delivered"))


def examine_cards(
    config: EdgeConfig, filing: Filing, paths: Sequence[Path], photos: Path | None, unread: list[str]
) -> int:
    """Returns how many pictures are still not examined."""
    folders, left = state_folders(paths), 0
    if photos and len(folders) != 1:
        raise UserError(f"--photos goes with one drone's state folder, and {len(folders)} were found")
    for folder in folders:
        with passing_over(unread):
            left += _examine_card(config, filing, RecoveredCard(folder), photos)
    return left


def _examine_card(config: EdgeConfig, filing: Filing, card: RecoveredCard, photos: Path | None) -> int:
    examiner = CardExaminer(card, filing)

    def say(text: str) -> None:
        click.echo(printable(f"{examiner.run.drone}: {text}"))

    if new := examiner.add_unsent():
        say(f"{new} more new record(s) from its outbox")
    if waiting := examiner.unexamined(card.waiting(photos)):
        say(f"examining {len(waiting)} waiting picture(s)")
        service.run(_examine(config, examiner, waiting))
        tally = examiner.tally
        say(f"{tally.examined} examined, {tally.finds} of them with finds, {tally.failed} failed")
    examiner.finish()
    for why, count in examiner.left.items():
        say(f"{count} left: {why}")
    if card.absent:
        say(f"{card.absent} left: their files were not found. If they were watched, give that folder with --photos")
    return examiner.left.total() + card.absent


async def _examine(config: EdgeConfig, examiner: CardExaminer, waiting: list[WaitingFile]) -> None:
    workers = edge_workers(config, most=len(waiting))
    await workers.start()
    try:
        await examiner.examine(waiting, workers)
    finally:
        await workers.close()
