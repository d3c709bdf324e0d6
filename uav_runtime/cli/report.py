"""Commands that turn flight logs into something to look at."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from uav_runtime.cli.common import edge_config, edge_config_option, log_to_stderr, printable
from uav_runtime.common.errors import UserError

if TYPE_CHECKING:
    from uav_runtime.report.gather import SearchReport

_PATH = click.Path(path_type=Path)
_OUTPUT = click.Path(path_type=Path, dir_okay=False)


@click.command()
@click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH]...")
@click.option("--config", "config_path", type=_PATH, metavar="FILE", help="A drone's or the edge's config.toml.")
@click.option("--out", type=_OUTPUT, default="report.html", metavar="FILE", help="The page to write.")
@click.option(
    "--area",
    type=_PATH,
    metavar="FILE",
    help="The search area: GeoJSON, KML, GPX, or a ground station's polygon or plan. "
    "[default: the page's, or between the lanes]",
)
@click.option("--search", metavar="NAME", help="Which of the edge's searches. [default: the current one]")
@click.option("--geojson", type=_OUTPUT, metavar="FILE", help="Also write the detections and gaps as GeoJSON.")
@click.option("--csv", type=_OUTPUT, metavar="FILE", help="Also write the detections and gaps as CSV.")
@click.option("--gpx", type=_OUTPUT, metavar="FILE", help="Also write a waypoint for each find not dismissed, as GPX.")
@click.option("--kml", type=_OUTPUT, metavar="FILE", help="The same as KML.")
@click.option(
    "--refly", type=_OUTPUT, metavar="FILE", help="Also write a .waypoints mission over the ground that is left."
)
def report(
    paths: tuple[Path, ...],
    config_path: Path | None,
    area: Path | None,
    search: str | None,
    out: Path,
    **files: Path | None,
) -> None:
    """Write one HTML page of the finds and the gaps.

    Each PATH is a flight log, a drone's or a whole fleet's folder, or the edge's folder or results.sqlite. A record
    that is in several of them counts once.
    """
    from uav_runtime.report.coverage.area_files import read_area
    from uav_runtime.report.document import write_page, writing
    from uav_runtime.report.gather import gather
    from uav_runtime.report.handover.export_formats import EXPORTS
    from uav_runtime.report.summary import summary

    if config_path:
        paths += (_state_dir(config_path),)
    if not paths:
        raise click.UsageError("give a log file or a folder, or --config")
    exports = [(path, kind) for name, kind in EXPORTS.items() if (path := files[name])]
    _check_outputs([out, *filter(None, files.values())], area)
    log_to_stderr()
    found = gather(paths, read_area(area) if area else None, search)
    write_page(found, out)
    for path, kind in exports:
        with writing(path) as file:
            kind.write(kind.chosen(found), file)
    for line in summary(found):
        click.echo(printable(line))
    unplaced = sum(not find.point for find in EXPORTS["gpx"].chosen(found).finds)
    if unplaced and any(kind.waypoints for _, kind in exports):
        click.echo(f"{unplaced} find(s) have no position, and so no waypoint")
    click.echo(printable("Wrote " + ", ".join([str(out), *(str(path) for path, _ in exports)])))
    if files["refly"]:
        _write_refly(found, files["refly"])


def _write_refly(found: "SearchReport", out: Path) -> None:
    from uav_runtime.report.document import writing
    from uav_runtime.report.refly.plan import plan_refly

    refly = plan_refly(found, out.name)
    for mission in refly.missions:
        with writing(path := out.with_name(mission.name)) as file:
            file.write(mission.text)
        click.echo(printable(f"Wrote {path}: {mission.about}"))
    for note in refly.notes:
        click.echo(printable(note))
    if not refly.missions and out.exists():
        click.echo(printable(f"{out} is from before, and was left as it was."))


@click.command("import")
@edge_config_option
@click.argument("paths", nargs=-1, required=True, type=_PATH, metavar="PATH...")
@click.option(
    "--photos",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    metavar="FOLDER",
    help="The drone's watched folder. [default: where the config on the card says]",
)
@click.option("--logs-only", is_flag=True, help="Examine no pictures.")
def import_logs(config_path: Path, paths: tuple[Path, ...], photos: Path | None, logs_only: bool) -> None:
    """Add a recovered card to the edge's results.

    Its flight logs are read, and the pictures that wait on it are examined. The edge may be running. Each PATH is a
    log, or a folder with logs or a drone's state folder below it. It is only read.
    """
    from uav_runtime.cli.cards import examine_cards, restore_from_cards
    from uav_runtime.report.importing import import_into
    from uav_runtime.report.searches.filing import Filing

    log_to_stderr()
    unread: list[str] = []
    config = edge_config(config_path)
    with contextlib.closing(Filing(Path(config.state_dir))) as filing:
        try:
            restore_from_cards(filing, paths, unread)  # First, since the logs may be of searches that only they name.
            for drone, (read, new) in import_into(filing, paths, unread).items():
                click.echo(printable(f"{drone}: {new} new record(s), {read - new} already there"))
            left = 0 if logs_only else examine_cards(config, filing, paths, photos, unread)
        except OSError as error:
            raise UserError(f"cannot use {error.filename}: {error.strerror}") from error
    for line in filing.summary():
        click.echo(printable(line))
    if unread:
        raise UserError(f"{len(unread)} file(s) could not be read; the rest was imported")
    if left:
        raise UserError(f"{left} picture(s) are still not examined; the rest was imported")


def _state_dir(config_path: Path) -> Path:
    """Not by `load_config`, which needs the models: a config copied off a card comes without them."""
    from uav_runtime.config.files import CommonConfig
    from uav_runtime.system.tomlfile import convert, read_toml

    table = {key: value for key, value in read_toml(config_path).items() if key == "state_dir"}
    return config_path.parent / convert(table, CommonConfig, config_path).state_dir


def _check_outputs(paths: list[Path], area: Path | None) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("--out, --geojson, --csv, --gpx, --kml and --refly must name different files")
    if area and area.resolve() in {path.resolve() for path in paths}:
        raise UserError(f"will not write {area}: that is the search area")
    for path in paths:
        if path.suffix.lower() in (".jsonl", ".sqlite", ".toml"):
            raise UserError(f"will not write {path}: that is the name of a log, a store or a config")
        if not path.parent.is_dir():
            raise UserError(f"cannot write {path}: there is no folder {path.parent}")
