"""The channel model against the public measurements that it is fitted to. A range spans the measured sets."""

from itertools import groupby

import numpy as np
import pytest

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
        (  # FEUP 5 GHz and the campus walks; memory is 8 s in both
            0,
            {"p25": (1.9, 6.9), "p50": (17.1, 26.4), "p75": (35.9, 47), "p95": (54.2, 68.6)}
            | {"outage_pct": (9.2, 14.8), "outage_median_s": (2, 3), "lag_1": (0.84, 0.89), "memory_s": (8, 8)},
        ),
        (  # the six uplinks measured in the air by TUM and AERPAW
            1,
            {"p25": (1.5, 28.2), "p50": (4.1, 37.7), "p75": (11, 41.3), "p95": (16.4, 44)}
            | {"outage_pct": (0.1, 8.7), "outage_median_s": (1, 4), "lag_1": (0.90, 0.96), "memory_s": (15, 452)},
        ),
    ],
)
def test_throughput_is_near_what_was_measured(flights, link, measured):
    modelled = statistics(flights[link])
    for name, (low, high) in measured.items():
        slack = {"lag_1": 1.03, "memory_s": 1.5}.get(name, 1.15)
        assert low / slack <= modelled[name] <= high * slack, (name, modelled)


@pytest.mark.parametrize(
    ("metres", "median_mbps", "outage_pct"), [(12, 35.4, 1), (37, 23.7, 2), (62, 5.2, 4), (87, 3.8, 16), (130, 2.4, 28)]
)
def test_wifi_fades_with_distance_as_at_feup(metres, median_mbps, outage_pct):
    rng = np.random.default_rng(0)
    rates = np.concatenate([channel.wifi(np.full(1000, metres), rng).rate_mbps for _ in range(30)])
    assert median_mbps / 2 < np.median(rates) < median_mbps * 2
    assert 100 * np.mean(rates < 0.1) == pytest.approx(outage_pct, abs=3)


@pytest.mark.parametrize(("metres", "medians"), [(20, (-12, -79, 1)), (60, (-15, -84, -4.5)), (120, (-16, -86, -6))])
def test_lte_signals_fall_with_height_as_in_malaysia(metres, medians):
    rng = np.random.default_rng(0)
    traces = [channel.lte(np.linspace(0, 1, 30), np.full(30, metres), rng) for _ in range(300)]
    for name, median in zip(("rsrq_db", "rsrp_dbm", "sinr_db"), medians, strict=True):
        assert np.median(np.concatenate([trace.columns[name] for trace in traces])) == pytest.approx(median, abs=1.7)


@pytest.mark.parametrize(("link", "signal", "measured"), [(0, "rssi_dbm", (0.60, 0.78)), (1, "rsrp_dbm", (0.47, 0.55))])
def test_a_signal_says_about_as_much_of_the_rate_as_measured(flights, link, signal, measured):
    def spearman(trace):
        known = ~np.isnan(trace.columns[signal])
        return np.corrcoef([row[known].argsort().argsort() for row in (trace.columns[signal], trace.rate_mbps)])[0, 1]

    assert measured[0] - 0.05 < np.median([spearman(trace) for trace in flights[link]]) < measured[1] + 0.05
