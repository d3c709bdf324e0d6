"""`uav-train`."""

import json
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress, track

from uav_runtime.errors import UserError
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.shipped import shipped_model
from uav_training.dpg.command import dpg, train_scheduler
from uav_training.evaluate import Trial, summarise
from uav_training.flight import World
from uav_training.policies import POLICIES
from uav_training.present import table, write_plots
from uav_training.scenario import load_scenario
from uav_training.trace_files import load_traces
from uav_training.traces import Trace

EXTRA_PACKAGES = ("torch", "onnx", "matplotlib")
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
DEFAULT_RUN = Path("runs/actor")
CRITIC_BATCHES = 10


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            if (name := str(error.name).partition(".")[0]) not in EXTRA_PACKAGES:
                raise
            raise click.ClickException(f"this needs {name}: pip install 'uav-runtime[train]'") from error


@click.group(cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
def main() -> None:
    """Train, export and evaluate routing policies in the fleet simulator."""


def _world_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, label in (("lte", "LTE"), ("wifi", "Wi-Fi")):
        command = click.option(
            f"--{name}-traces",
            type=click.Path(exists=True, path_type=Path),
            help=f"Recorded {label} links, a file or a folder, in place of the channel model.",
        )(command)
    return click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="Of everything random.")(command)


def _traces(wifi: Path | None, lte: Path | None) -> dict[int, list[Trace]]:
    return {route: load_traces(path) for route, path in ((WIFI, wifi), (LTE, lte)) if path}


def _policy_names(ctx: click.Context, param: click.Parameter, value: str) -> list[str]:
    choice = click.Choice(list(POLICIES), case_sensitive=False)
    return list(dict.fromkeys(choice.convert(name.strip(), param, ctx) for name in value.split(",")))


@main.command("eval")
@click.option("--scenario", default="search", metavar="NAME|FILE", help="search, survey, paper or a TOML file.")
@_world_options
@click.option("--policies", default=",".join(POLICIES), callback=_policy_names, help="Ratios are to the first.")
@click.option("--model", type=FILE, help="The actor's ONNX file, in place of the shipped one.")
@click.option("--runs", type=click.IntRange(1, 10_000), default=35)
@click.option("--duration", type=click.IntRange(1, 86_400), default=600, help="Seconds in each run.")
@click.option("--jobs", type=click.IntRange(1), help="Processes.  [default: one for each core]")
@click.option("--plots", type=FOLDER, help="Write PNG plots to this folder.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
def evaluate(
    scenario: str,
    wifi_traces: Path | None,
    lte_traces: Path | None,
    seed: int,
    policies: list[str],
    model: Path | None,
    runs: int,
    duration: int,
    jobs: int | None,
    plots: Path | None,
    as_json: bool,
) -> None:
    """Compare policies on the same simulated flights."""
    world = World(load_scenario(scenario), _traces(wifi_traces, lte_traces))
    trial = Trial(world, policies, model or shipped_model("actor.onnx"), duration, seed)
    if plots:  # fail now, not after the runs
        import matplotlib  # noqa: F401

        plots.mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True)
    flown = trial.runs(runs, jobs or os.cpu_count() or 1)
    results = list(track(flown, "Flying", runs, console=console, transient=True, disable=not console.is_terminal))
    sources = {ROUTE_NAMES[WIFI]: wifi_traces, ROUTE_NAMES[LTE]: lte_traces}
    report = {
        "scenario": scenario,
        "links": {name: str(path or "channel model") for name, path in sources.items() if name in world.scenario.links},
        "seed": seed,
        "duration_s": duration,
        "deadline_s": world.scenario.workload.deadline_s,
        **summarise(results),
    }
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        Console().print(table(report))
    if plots:
        write_plots(report, results, plots)


@main.command()
@click.option("--scenario", metavar="NAME|FILE", help="Train for this fleet alone.  [default: randomised fleets]")
@_world_options
@click.option("--updates", type=click.IntRange(1), default=70, help="Rounds of flying and learning.")
@click.option("--batch", type=click.IntRange(100, 1_000_000), default=8000, help="Tasks flown in each round.")
@click.option("--out", type=FOLDER, default=DEFAULT_RUN, help="Where the checkpoint is kept.")
@click.option("--resume", is_flag=True, help="Carry on from the checkpoint. Give the same options as before.")
def train(out: Path, resume: bool, **options: Any) -> None:
    """Train an actor with PPO, starting from the greedy rule."""
    from uav_training import critics
    from uav_training import train as training

    words = [w for name, value in sorted(options.items()) if value is not None for w in (_flag(name), str(value))]
    settings = training.Settings(
        shlex.join(["uav-train", "train", *words]),
        options["seed"],
        options["updates"],
        options["batch"],
        load_scenario(options["scenario"]) if options["scenario"] else None,
        _traces(options["wifi_traces"], options["lte_traces"]),
    )
    with Progress(console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("Training", total=settings.updates)
        for state in training.train(settings, out, resume):
            progress.update(bar, completed=state.updates, description=f"Training (best {state.best_ratio:.3f}× greedy)")
        progress.update(bar, description="Fitting the critics")
        sorties = settings.sorties(CRITIC_BATCHES * settings.batch, critics.STREAM)
        state.keep_critics(critics.fit_critics(state.best_actor().arrays(), sorties, settings.seed))
        state.save(out)
    if state.best_update:
        click.echo(f"Kept update {state.best_update}: {state.best_ratio:.3f}× greedy's cost on held-out flights.")
    else:
        click.echo("No update beat the greedy rule on held-out flights, so the actor kept is equal to that rule.")
    click.echo(f"Next: uav-train export {shlex.quote(str(out))}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@main.command()
@click.argument("run", type=FOLDER, default=DEFAULT_RUN)
@click.option("--out", type=FILE, help="The file to write.  [default: RUN/actor.onnx]")
def export(run: Path, out: Path | None) -> None:
    """Write the best actor of a training run as ONNX, checked against torch."""
    from uav_training.checkpoint import load_checkpoint
    from uav_training.export import export as write

    state, out = load_checkpoint(run), out or run / "actor.onnx"
    if not state.critics:
        raise UserError(f"the training in {run} has not ended: {state.command} --out {shlex.quote(str(run))} --resume")
    difference = write(state.best_actor(), state.provenance(), out, state.kept_critics())
    click.echo(f"Wrote {out}. Its scores are within {difference:.1g} of torch's.")


@main.group()
def reproduce() -> None:
    """Test a paper's claims."""


reproduce.add_command(dpg)
main.add_command(train_scheduler)
