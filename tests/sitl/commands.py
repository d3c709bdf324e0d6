"""Runs `uav-sitl` as a user would, and finds what it left behind."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-c", "from uav_sitl.cli import main; main()"]
_MARK = "UAV_SITL_TEST"


@contextlib.contextmanager
def started(folder, *arguments):
    """Checks on leaving that no process or namespace of it remains."""
    with (folder / "stderr").open("w") as stderr:
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments), "--json"],
            cwd=folder,
            env=os.environ | {_MARK: str(folder)},
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
    with process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)
    assert not psutil.wait_procs(descendants(folder), 10)[1]
    assert not namespaces_of(process)


def descendants(folder):
    everyone = psutil.process_iter(["environ"])
    return [each for each in everyone if (each.info["environ"] or {}).get(_MARK) == str(folder)]


def namespaces_of(process):
    return list(Path("/run/netns").glob(f"uav-{process.pid}-*"))


def said(folder):
    return (folder / "stderr").read_text()


def summary_of(folder, *arguments):
    with started(folder, *arguments) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, said(folder)
    assert "Traceback" not in said(folder)
    return json.loads(output)
