"""The `uav-train` command. Subcommands that need torch import it when they run."""

import json
import os
import shlex
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import track

from uav_runtime.common.errors import UserError
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.system.shipped import shipped_model
from uav_training.evaluation.evaluate import Comparison, summarise
from uav_training.evaluation.present import table, write_plots
from uav_training.papers.baselines.training import train_all
from uav_training.papers.claims import prepare_folder
from uav_training.papers.dpg.command import dpg, train_scheduler
from uav_training.papers.marl.command import marl
from uav_training.papers.reproduction import FILE, FOLDER, seed_option
from uav_training.policies import DEFAULT_POLICIES, DEFAULT_SWEEP_POLICIES, POLICIES
from uav_training.recordings.flight_logs import read_runs, scenario_of, traces_of
from uav_training.recordings.trace_files import load_by_route
from uav_training.sim.conditions import World
from uav_training.sim.scenario import BUILT_IN, Scenario, load_scenario
from uav_training.sim.traces import Trace

EXTRA_PACKAGES = ("torch", "onnx", "matplotlib")
EXISTING = click.Path(exists=True, path_type=Path)
DEFAULT_RUN = Path("runs/actor")
SCENARIO_HELP = f"{', '.join(BUILT_IN)} or a TOML file."
CRITIC_BATCHES = 5


class _TrainCommands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            if (name := str(error.name).partition(".")[0]) not in EXTRA_PACKAGES:
                raise
            raise click.ClickException(
                f"this needs {name}: install the `train` extra, as in `pip install '.[train]'` in a clone"
            ) from error


@click.group(cls=_TrainCommands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
def main() -> None:
    """Train, export and evaluate routing policies in the fleet simulator."""


def _world_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, label in (("lte", "LTE"), ("wifi", "Wi-Fi")):
        about = f"Recorded {label} links, a file or a folder, in place of the channel model."
        command = click.option(f"--{name}-traces", type=EXISTING, help=about)(command)
    return seed_option(command)


def _policy_names(ctx: click.Context, param: click.Parameter, value: str | None) -> list[str] | None:
    if value is None:
        return None
    choice = click.Choice([*POLICIES, "all"], case_sensitive=False)
    return list(dict.fromkeys(choice.convert(name.strip(), param, ctx) for name in value.split(",")))


@main.command("eval")
@click.option("--scenario", default="search", metavar="NAME|FILE", help=SCENARIO_HELP)
@_world_options
@click.option(
    "--policies",
    callback=_policy_names,
    help="Or `all`. NAME+rescue is a baseline with our mask and rescue. Ratios are to the first.  "
    f"[default: {', '.join(DEFAULT_POLICIES)}; in a sweep: {', '.join(DEFAULT_SWEEP_POLICIES)}]",
)
@click.option("--baselines", type=FOLDER, help="From `train-baselines`, in place of the shipped ones.")
@click.option("--model", type=FILE, help="The actor's ONNX file, in place of the shipped one.")
@click.option("--runs", type=click.IntRange(1, 10_000), default=35)
@click.option(
    "--duration", type=click.IntRange(1, 86_400), help="Seconds in each run.  [default: 600; in a sweep 1200]"
)
@click.option("--jobs", type=click.IntRange(1), help="Processes.  [default: one for each core]")
@click.option("--plots", type=FOLDER, help="Write PNG plots to this folder.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
def evaluate(
    scenario: str,
    wifi_traces: Path | None,
    lte_traces: Path | None,
    seed: int,
    policies: list[str] | None,
    baselines: Path | None,
    model: Path | None,
    runs: int,
    duration: int | None,
    jobs: int | None,
    plots: Path | None,
    as_json: bool,
) -> None:
    """Compare policies on the same simulated flights."""
    world = World(load_scenario(scenario), load_by_route(wifi_traces, lte_traces))
    duration = duration or world.scenario.usual_duration_s
    policies = policies or list(DEFAULT_SWEEP_POLICIES if world.scenario.sweep else DEFAULT_POLICIES)
    if "all" in policies:
        policies = [name for name, recipe in POLICIES.items() if recipe.flies(world.scenario)]
    comparison = Comparison(world, policies, model or shipped_model("actor.onnx"), duration, seed, baselines)
    notes = comparison.notes()
    if plots:  # fail now, not after the runs
        import matplotlib  # noqa: F401

        plots.mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True)
    flown = comparison.runs(runs, jobs or os.cpu_count() or 1)
    results = list(track(flown, "Flying", runs, console=console, transient=True, disable=not console.is_terminal))
    sources = {ROUTE_NAMES[WIFI]: wifi_traces, ROUTE_NAMES[LTE]: lte_traces}
    report = {
        "scenario": scenario,
        "links": {name: str(path or "channel model") for name, path in sources.items() if name in world.scenario.links},
        "seed": seed,
        "duration_s": duration,
        "deadline_s": world.scenario.workload.deadline_s,
        "notes": notes,
        **summarise(results),
    }
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        Console().print(table(report))
    if plots:
        write_plots(report, results, plots)


@main.command()
@click.option("--logs", type=EXISTING, help="Flight logs, for the fleet, workload, board and links.")
@click.option("--scenario", metavar="NAME|FILE", help="Train for this fleet alone.  [default: randomised fleets]")
@_world_options
@click.option("--updates", type=click.IntRange(1), default=30, help="Rounds of flying and learning.")
@click.option(
    "--batch", type=click.IntRange(100, 1_000_000), default=6000, help="Pictures in a round; each flies twice."
)
@click.option("--out", type=FOLDER, default=DEFAULT_RUN, help="Where the checkpoint is kept.")
@click.option("--resume", is_flag=True, help="Carry on from the checkpoint. Give the same options as before.")
@click.option("--jobs", type=click.IntRange(1), help="Processes, of which 4 can be used.  [default: one for each core]")
def train(out: Path, resume: bool, jobs: int | None, **options: Any) -> None:
    """Train an actor, and compare it with the shipped one."""
    from uav_training.actor import critics, retrain
    from uav_training.actor import train as training
    from uav_training.actor.checkpoint import FILE_NAME, arrays
    from uav_training.actor.episodes import TrainingSettings
    from uav_training.actor.network import ArrayPolicy

    scenario, traces = _scenario_and_traces(options)
    traces_kept, traces_held = retrain.hold_out(traces)
    command = _command("train", options)
    settings = TrainingSettings(command, options["seed"], options["updates"], options["batch"], scenario, traces_kept)
    begun = (out / FILE_NAME).exists()
    if options["logs"] and scenario and not options["scenario"] and not begun:
        out.mkdir(parents=True, exist_ok=True)
        (out / "scenario.toml").write_text(retrain.scenario_toml(scenario), "utf-8")
        click.echo(f"The logs show this fleet, now in {out / 'scenario.toml'}:\n\n{retrain.scenario_toml(scenario)}")
    began_at = time.monotonic()
    for done, state in enumerate(training.train(settings, out, resume, jobs or os.cpu_count() or 1)):
        left_min = (time.monotonic() - began_at) / max(done, 1) * (settings.updates - state.updates) / 60
        left = f", about {ceil(left_min)} min to the last" if done and left_min else ""
        click.echo(f"{state.updates} of {settings.updates} rounds flown{left}", err=True)
    layers, shipped = arrays(state.layers), retrain.shipped_actor()
    click.echo("Fitting the critics", err=True)
    tasks = settings.task_episodes(CRITIC_BATCHES * settings.batch, critics.STREAM)
    state.keep_critics(critics.fit_critics(layers, shipped.critics if shipped else None, tasks, settings.seed))
    click.echo("Comparing with the shipped actor", err=True)
    unseen = replace(settings, traces=traces_held)
    episodes = unseen.episodes(retrain.VERDICT_BATCHES * settings.batch, retrain.VERDICT_STREAM)
    state.verdict = retrain.verdict(ArrayPolicy(layers), episodes)
    state.save(out)
    for kind, ratio in state.ratios.items():
        kept = "that is kept" if kind in state.kept else "that is no sure gain, so the actor keeps to the rule"
        click.echo(f"On held-out {kind} it cost {ratio:.3f}× as much as the greedy rule: {kept}.")
    click.echo(state.verdict)
    click.echo(f"To write it as a model file: uav-train export {shlex.quote(str(out))}")


def _scenario_and_traces(options: dict[str, Any]) -> tuple[Scenario | None, dict[int, list[Trace]]]:
    """Takes what the options name, and the rest from the flight logs."""
    scenario = load_scenario(options["scenario"]) if options["scenario"] else None
    traces, notes = load_by_route(options["wifi_traces"], options["lte_traces"]), list[str]()
    if options["logs"]:
        runs = read_runs(options["logs"])
        if scenario is None:
            scenario, notes = scenario_of(runs)
            if "lte" in scenario.links and scenario.drones > 1:
                notes.append(f"Logs do not tell the cell's capacity: {scenario.cell_capacity:g} drones are assumed.")
        for route in (WIFI, LTE):
            if (name := ROUTE_NAMES[route]) in scenario.links and route not in traces:
                if logged := traces_of(runs, name):
                    traces[route] = logged
                    notes.append(f"{name}: {sum(t.duration_s for t in logged):.0f} s from {len(logged)} flight(s).")
                else:
                    notes.append(f"{name}: the logs never measured its rate, so the channel model stands in.")
    for note in notes:
        click.echo(note)
    return scenario, traces


def _command(name: str, options: dict[str, Any]) -> str:
    given = {f"--{key.replace('_', '-')}": str(value) for key, value in sorted(options.items()) if value is not None}
    return shlex.join(["uav-train", name, *chain(*given.items())])


@main.command()
@click.argument("run", type=FOLDER, default=DEFAULT_RUN)
@click.option("--out", type=FILE, help="The file to write.  [default: RUN/actor.onnx]")
@click.option("--inherit", is_flag=True, help="Drones keep what they learned in flight under the shipped actor.")
def export(run: Path, out: Path | None, inherit: bool) -> None:
    """Write the actor of a training run as ONNX, checked against the trained weights."""
    from uav_training.actor.checkpoint import arrays, load_checkpoint
    from uav_training.actor.export import export as write

    state, out = load_checkpoint(run), out or run / "actor.onnx"
    if not state.critics:
        raise UserError(f"the training in {run} has not ended: {state.command} --out {shlex.quote(str(run))} --resume")
    difference = write(arrays(state.layers), state.provenance(), out, state.kept_critics(), state.kin * inherit)
    click.echo(f"Wrote {out}. Its scores are within {difference:.1g} of the trained ones.")
    if state.verdict:
        click.echo(state.verdict)


@main.command("train-baselines")
@click.option("--scenario", required=True, metavar="NAME|FILE", help=SCENARIO_HELP)
@_world_options
@click.option("--tasks", type=click.IntRange(100, 10_000_000), default=30_000, help="Flown in each training.")
@click.option("--out", type=FOLDER, default="runs/baselines", help="The folder to write them to.")
def train_baselines(out: Path, **options: Any) -> None:
    """Tune and train the learned baselines, for `eval --baselines`."""
    world = World(load_scenario(options["scenario"]), load_by_route(options["wifi_traces"], options["lte_traces"]))
    prepare_folder(out)
    click.echo("Cost on held-out flights, untrained and after each quarter of the training:")
    for name, curve in train_all(world, options["tasks"], options["seed"], out, _command("train-baselines", options)):
        click.echo(f"{name:12}" + "".join(f"{cost:9.3f}" for cost in curve))
    click.echo("Next: " + _command("eval", options | {"tasks": None, "seed": None, "baselines": out}))


@main.group()
def reproduce() -> None:
    """Test a paper's claims."""


reproduce.add_command(dpg)
reproduce.add_command(marl)
main.add_command(train_scheduler)
