"""Flies a comparison's runs, and keeps each policy's scores in a folder so that only what is missing is flown again."""

import os
import pickle
from dataclasses import replace
from functools import partial

from uav_training.evaluation.evaluate import summarise
from uav_training.sim.parallel import mapping


def runs_of(comparison, count, folder=None, jobs=None):
    with mapping(jobs or os.cpu_count()) as spread:
        return list(spread(partial(_run, comparison, folder), range(count)))


def _run(comparison, folder, run):
    if folder is None:
        return comparison.fly(run)
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"{name}.{run}.pickle" for name in comparison.policies}
    if missing := [name for name, file in files.items() if not file.exists()]:
        for name, scores in replace(comparison, policies=missing).fly(run).items():
            files[name].write_bytes(pickle.dumps(scores))
    return {name: pickle.loads(file.read_bytes()) for name, file in files.items()}


def spread(value, interval):
    def shown(number):
        return f"{number:,.0f}" if number >= 100 else f"{number:.3g}" if number >= 1 else f"{number:.2g}"

    if value is None:
        return "-"
    return f"{shown(value)} ({shown(interval[0])}-{shown(interval[1])})" if interval else shown(value)


def ratio(runs, ours, theirs, metric):
    figures = summarise([{theirs: run[theirs], ours: run[ours]} for run in runs])["policies"][ours]
    value, interval = figures["ratio"][metric], figures["ratio_ci95"][metric]
    return "-" if value is None else f"{value:.3f}" + (f" ({interval[0]:.3f}-{interval[1]:.3f})" if interval else "")
