"""What the manual of release 0.1.0 tells its readers to import or run is still there."""

from pkgutil import resolve_name

import pytest

PATHS = """
uav_runtime.Client uav_runtime.Frame uav_runtime.report.write_report uav_runtime.routing.planner.Mechanisms
uav_runtime.scheduling.base.Job uav_runtime.scheduling.dpg.DpgScheduler uav_runtime.scheduling.shortest.ShortestFirst
uav_training.environment.parallel_env uav_training.policies.PUBLISHED
uav_sitl.bench.Bench uav_sitl.namespaces.NamespaceBench uav_sitl.modem.EmulatedModem uav_sitl.autopilot.SAMPLE_FLIGHT
"""
BENCHMARKS = """
__main__ black_hole campaign.__main__ edge_scale footprint learning lossy overload policies real_photos report
round_trip sim_vs_real telemetry_delay turns width
"""


@pytest.mark.parametrize("path", PATHS.split())
def test_the_path_can_be_imported(path):
    assert resolve_name(path) is not None


@pytest.mark.parametrize("name", BENCHMARKS.split())
def test_the_benchmark_can_be_imported(name):
    try:
        assert resolve_name(f"benchmarks.{name}:main")
    except ModuleNotFoundError as error:
        if error.name.startswith(("uav_", "benchmarks", "tests")):
            raise
        pytest.skip(f"needs {error.name}, from the bench extra")
