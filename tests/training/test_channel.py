"""The channel model against the measurements that it is fitted to, none from the test half. A range spans the sets."""

from itertools import groupby
from statistics import NormalDist

import numpy as np
import pytest

from uav_training.recordings.trace_files import read_trace
from uav_training.sim import channel

SECONDS = np.arange(1500) + 0.5


@pytest.fixture(scope="module")
def flights():
    """Wi-Fi and LTE of 120 flights, one step a second."""
    rng = np.random.default_rng(0)
    pairs = [channel.fly(len(SECONDS), rng) for _ in range(120)]
    return [[trace.resampled(SECONDS, trace.steps_at(SECONDS)) for trace in link] for link in zip(*pairs, strict=True)]


def statistics(traces):
    rates = [trace.rate_mbps for trace in traces]
    spectra = np.abs(np.fft.rfft([rate - rate.mean() for rate in rates], 2 * len(SECONDS))) ** 2
    correlations = np.fft.irfft(spectra)[:, : len(SECONDS)]
    correlations /= correlations[:, :1]
    outages_s = [len(list(run)) for rate in rates for out, run in groupby(rate < 0.1) if out]
    return {
        **{f"p{share}": np.percentile(rates, share) for share in (25, 50, 75, 95)},
        "outage_pct": 100 * np.mean(np.array(rates) < 0.1),
        "outage_median_s": np.median(outages_s),
        "lag_1": np.median(correlations[:, 1]),
        "memory_s": np.median(np.argmax(correlations < 1 / np.e, axis=1)),
    }


@pytest.mark.parametrize(
    ("link", "measured"),
    [
        (  # feup-ap2 and the tuning half's walks
            0,
            {"p25": (1.7, 11.5), "p50": (11.5, 32.4), "p75": (33.7, 49.6), "p95": (48.5, 75.7)}
            | {"outage_pct": (8.0, 10.7), "outage_median_s": (2, 3), "lag_1": (0.85, 0.89), "memory_s": (7, 7.5)},
        ),
        (  # aerpaw-a, tum-rural-p1 and tum-urban-p2
            1,
            {"p25": (1.6, 28.2), "p50": (4.5, 31.5), "p75": (12, 40.3), "p95": (16.4, 44)}
            | {"outage_pct": (0.07, 7.9), "outage_median_s": (1, 4.5), "lag_1": (0.89, 0.96), "memory_s": (16, 363)},
        ),
    ],
)
def test_throughput_is_near_what_was_measured(flights, link, measured):
    modelled = statistics(flights[link])
    for name, (low, high) in measured.items():
        slack = {"lag_1": 1.03, "memory_s": 1.5}.get(name, 1.15)
        assert low / slack <= modelled[name] <= high * slack, (name, modelled)


@pytest.mark.parametrize(
    ("metres", "median_mbps", "outage_pct"), [(14, 27.7, 2), (37, 20.2, 3), (66, 3.1, 5), (87, 3.1, 23), (102, 2.2, 25)]
)
def test_wifi_fades_with_distance_as_at_feup(metres, median_mbps, outage_pct):
    rng = np.random.default_rng(0)
    rates = np.concatenate([channel.wifi(np.full(1000, metres), rng).rate_mbps for _ in range(30)])
    assert median_mbps / 2.5 < np.median(rates) / np.mean(channel.WIFI_GAIN) < median_mbps * 2.5
    assert 100 * np.mean(rates < 0.1) == pytest.approx(outage_pct, abs=3)


def test_the_wifi_tables_come_from_the_tuning_half_alone(shared_data):
    trace = read_trace(shared_data / "links" / "tune" / "wifi" / "feup-ap2.csv")
    rates, rssi_dbm, distance_m = trace.rate_mbps, trace.columns["rssi_dbm"], trace.columns["distance_m"]
    for centre_dbm, mbps in list(zip(*channel.WIFI_MBPS_BY_RSSI, strict=True))[1:]:
        assert np.median(rates[(rssi_dbm + 2.5 - centre_dbm) // 5 == 0]) == pytest.approx(mbps, abs=0.06)
    for band, threshold in enumerate(channel.WIFI_OUTAGE_BY_DISTANCE[1][:5]):
        out = rates[np.minimum(distance_m // 25, 4) == band] < 0.1
        assert NormalDist().inv_cdf(out.mean()) == pytest.approx(threshold, abs=0.01)


@pytest.mark.parametrize(("metres", "medians"), [(20, (-12, -79, 1)), (60, (-15, -84, -4.5)), (120, (-16, -86, -6))])
def test_lte_signals_fall_with_height_as_in_malaysia(metres, medians):
    rng = np.random.default_rng(0)
    traces = [channel.lte(np.linspace(0, 1, 30), np.full(30, metres), rng) for _ in range(300)]
    for name, median in zip(("rsrq_db", "rsrp_dbm", "sinr_db"), medians, strict=True):
        assert np.median(np.concatenate([trace.columns[name] for trace in traces])) == pytest.approx(median, abs=1.7)


# feup-ap2 and FEUP's 2.4 GHz links; Dortmund's uploads and aerpaw-a.
@pytest.mark.parametrize(("link", "signal", "measured"), [(0, "rssi_dbm", (0.58, 0.78)), (1, "rsrp_dbm", (0.51, 0.55))])
def test_a_signal_says_about_as_much_of_the_rate_as_measured(flights, link, signal, measured):
    def spearman(trace):
        known = ~np.isnan(trace.columns[signal])
        return np.corrcoef([row[known].argsort().argsort() for row in (trace.columns[signal], trace.rate_mbps)])[0, 1]

    assert measured[0] - 0.05 < np.median([spearman(trace) for trace in flights[link]]) < measured[1] + 0.05
