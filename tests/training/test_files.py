"""Traces and scenario files."""

import re

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.files import file_name
from uav_runtime.flightlog.records import LOG_FORMAT, Header, LinkSample, Sample
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.senses import Senses
from uav_training.recordings.flight_logs import read_runs
from uav_training.recordings.trace_files import load_traces, read_trace
from uav_training.sim.scenario import SCENARIOS, load_scenario
from uav_training.sim.traces import Trace, draw_stretch

SEARCH_TOML = """drones = 4
[workload]
payload_mb = 0.3
gap_s = [0.25, 0.75]
deadline_s = 1
local_s = 0.45
edge_s = 0.025
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "file"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "time_s,rate_mbps,rssi_dbm\n10,1.5,-70\n11,,\n12,3,-60\n",
        "\ufeffField day, run 2\r\n\r\nTime (s), RATE_MBPS ,RSSI dBm,note\r\n10,1.5,-70,a\r\n,,,\r\n11\r\n12,3,-60\r\n",
        "rssi_dbm;time_s;rate_mbps\n-70;10;1,5\nNA;11;\n-60;12;3",
        'time_s\trate_mbps\trssi_dbm\n"10"\t"1.5"\t-70\n11\t\t\n12\t3\t-60\n',
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(saved, text):
    trace = read_trace(saved(text))
    assert (trace.ends_s.tolist(), trace.rate_mbps.tolist()) == ([1, 2, 3], [1.5, 1.5, 3])
    assert np.array_equal(trace.columns["rssi_dbm"], [-70, np.nan, -60], equal_nan=True)


def test_mahimahi_counts_packets(saved):
    trace = read_trace(saved("".join(f"{ms}\n" for ms in [*range(100), *[250] * 25])))
    assert trace.ends_s.tolist() == [0.1, 0.2, 0.25]
    assert trace.rate_mbps == pytest.approx([12, 0, 6])


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#NAME?", "#WERT!", "#NV", "#####", "Err:502"])
def test_a_row_that_starts_with_a_spreadsheets_error_is_not_a_comment(saved, error):
    trace = read_trace(saved(f"rssi_dbm,time_s,rate_mbps\n-70,0,5\n{error},1,0\n# note, 2\n#####,,\n-60,2,{error}\n"))
    assert trace.rate_mbps.tolist() == [5, 0, 0] and np.isnan(trace.columns["rssi_dbm"][1])
    with pytest.raises(UserError, match=re.escape(f"line 3: time_s is '{error}'")):
        read_trace(saved(f"time_s,rate_mbps\n0,5\n{error},0\n2,5\n"))


def test_the_demos_folder_gives_each_flight_once(tmp_path):
    def write_log(folder, run, emulated=True):
        facts = {"observation_version": 1, "features": [], "weights": Weights(), "radio_w": {}, "emulated": emulated}
        samples = [Sample(at_s=s, time_s=0, links={"lte": LinkSample(True, 0, 8)}, senses=Senses()) for s in range(4)]
        records = [Header(format=LOG_FORMAT, drone="drone-1", run=run, **facts), *samples]
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / file_name(1)).write_bytes(msgspec.json.Encoder().encode_lines(records))

    write_log("demo/drone-1/state/log", "flown")
    write_log("demo/edge/state/logs/drone-1", "flown")
    write_log("demo/compared/local/drone-1/state/log", "repeat")
    assert [trace.duration_s for trace in load_traces(tmp_path, "lte")] == [3]
    assert [run.header.run for run in read_runs(tmp_path / "demo/compared/local")] == ["repeat"]
    write_log("compared/card", "real", emulated=False)
    assert [run.header.run for run in read_runs(tmp_path)] == ["real", "flown"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("time_s,rate_mbps\n0,1\n1,fast\n", "line 3: rate_mbps is 'fast'"),
        ("time_s,rate_mbps\n0,1\n1,-2\n", "0 or more"),
        ("time_s,rate_mbps\n0,1\n0,2\n", "line 3: time_s must rise"),
        ("time_s,rate_mbps\n0,1,5\n1,2,5\n", "line 2 has 3 cells"),
        ("5\n3\n", "in order"),
        ('{"intervals": [], "error": "unable to connect"}', "unable to connect"),
    ],
)
def test_a_bad_trace_is_refused_with_its_cause(saved, text, cause):
    with pytest.raises(UserError, match=cause):
        read_trace(saved(text))


@given(st.sampled_from(["", "time_s,rate_mbps\n0,1\n"]), st.text('0123456789,.;-e"\n\r {', max_size=12))
def test_any_text_gives_a_usable_trace_or_a_user_error(saved, start, text):
    try:
        trace = read_trace(saved(start + text))
    except UserError:
        return
    assert (np.diff(trace.ends_s, prepend=0) > 0).all() and (trace.rate_mbps >= 0).all()


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match="no trace files"):
        load_traces(tmp_path)


def test_a_short_trace_loops():
    stretch = Trace(np.array([1.0, 2.0]), np.array([5.0, 7.0])).stretch(1.5, 3)
    assert (stretch.ends_s.tolist(), stretch.rate_mbps.tolist()) == ([0.5, 1.5, 2.5, 3.5], [7, 5, 7, 5])


def test_traces_are_drawn_in_proportion_to_their_length():
    traces = [Trace(np.array([length]), np.array([length])) for length in (10.0, 90.0)]
    rng = np.random.default_rng(0)
    assert 70 < sum(draw_stretch(traces, 5, rng).rate_mbps[0] == 10 for _ in range(1000)) < 130


def test_a_scenario_file_can_say_what_a_built_in_one_does(saved):
    assert load_scenario(str(saved("\ufeff" + SEARCH_TOML.replace("\n", "\r\n")))) == SCENARIOS["search"]


def test_a_cell_without_a_limit_is_written_so_that_it_reads_back(saved):
    retrain = pytest.importorskip("uav_training.actor.retrain", reason="needs the train extra")
    scenario = msgspec.structs.replace(SCENARIOS["search"], cell_capacity=np.inf)
    assert load_scenario(str(saved(retrain.scenario_toml(scenario)))) == scenario


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("drones", "drone", "unknown key `drone`"), ("0.25,", "2,", "shortest"), ("0.3", "300", "payload_mb")],
)
def test_a_bad_scenario_is_refused_with_its_cause(saved, old, new, cause):
    with pytest.raises(UserError, match=cause):
        load_scenario(str(saved(SEARCH_TOML.replace(old, new))))
