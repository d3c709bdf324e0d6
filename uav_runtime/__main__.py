"""`python -m uav_runtime` is the `uav-runtime` command."""

from uav_runtime.cli import main

main(prog_name="uav-runtime")
