"""Telemetry logs whose recorder's clock cannot be trusted."""

from itertools import takewhile

import pytest

from uav_sitl.autopilot import read_tlog, scripted_flight

FLIGHT = list(takewhile(lambda packet: packet[0] <= 20, scripted_flight(lambda time_s: (12 * time_s, 0, 60))))
DAY_S = 86_400


def replayed(tmp_path, packets, step_s=0, start_s=1_700_000_000):
    """The recorder's clock is set by `step_s`, 4.1 s into the log."""
    records = (round((start_s + at_s + step_s * (at_s > 4.1)) * 1e6).to_bytes(8) + frame for at_s, frame in packets)
    (tmp_path / "flight.tlog").write_bytes(b"".join(records))
    return read_tlog(tmp_path / "flight.tlog")


@pytest.mark.parametrize(
    ("start_s", "step_s"), [(1.7e9, 20), (1.7e9, 10_800), (1.7e9, 10 * DAY_S), (1.7e9, -10 * DAY_S), (30, 1.7e9)]
)
def test_setting_the_recorders_clock_neither_stretches_nor_cuts_the_flight(tmp_path, start_s, step_s):
    packets = replayed(tmp_path, FLIGHT, step_s, start_s)
    assert [frame for _, frame in packets] == [frame for _, frame in FLIGHT]
    assert packets[-1][0] == pytest.approx(20, abs=0.3)


@pytest.mark.parametrize("step_s", [0, 10_800])
def test_a_loss_of_telemetry_keeps_its_length(tmp_path, step_s):
    packets = replayed(tmp_path, [packet for packet in FLIGHT if not 4 < packet[0] < 16], step_s)
    assert packets[-1][0] == pytest.approx(20, abs=0.3)


def test_the_hours_between_two_flights_are_cut_short(tmp_path):
    assert replayed(tmp_path, FLIGHT + [(at_s + 7200, frame) for at_s, frame in FLIGHT])[-1][0] == pytest.approx(45)
