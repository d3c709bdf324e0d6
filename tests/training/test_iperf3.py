"""Reports shaped as iperf3 3.12 and 3.21 write them."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_training.recordings.trace_files import read_trace


def interval(start, end, mbps, **more):
    return {"streams": [{}], "sum": {"start": start, "end": end, "bits_per_second": mbps and mbps * 1e6, **more}}


def report(*rates_mbps, sender=True, cookie="a", end=None, **options):
    return {
        "start": {"cookie": cookie, "test_start": {"protocol": "TCP", **options}},
        "intervals": [interval(at, at + 1, mbps, sender=sender) for at, mbps in enumerate(rates_mbps)],
        "end": end or {},
    }


def written(*reports):
    return "".join(json.dumps(each, indent="\t") + "\n" for each in reports)


def streamed(report):
    events = [("start", report["start"]), *(("interval", each) for each in report["intervals"]), ("end", {})]
    return "".join(json.dumps({"event": event, "data": data}) + "\n" for event, data in events)


def with_intervals(before=(), after=()):
    return written(TCP | {"intervals": [*before, *TCP["intervals"], *after]})


TCP = report(8, 0, 4)
UDP = report(50, 50, 50, protocol="UDP", end={"sum_received": interval(0, 3, 2)["sum"]})
FAILED = {"start": {"connected": []}, "intervals": [], "end": {}, "error": "unable to connect to server"}
OUTPUTS = {
    "plain": written(TCP),
    "--omit": with_intervals(before=[interval(0, 1, 900, omitted=True), interval(1, 1.00001, 4)]),
    "a last interval of no length": with_intervals(after=[interval(3, 3, None), interval(3, 3.00004, 133)]),
    "the other end was interrupted": with_intervals(after=TCP["intervals"][-1:]),
    "--reverse": written(report(8, 0, 4, sender=False, reverse=1)),
    "--udp, at the receiver": written(report(8, 0, 4, sender=False, protocol="UDP")),
    "--udp --get-server-output": written(UDP | {"server_output_json": report(8, 0, 4, sender=False)}),
    "--logfile": written(report(8), FAILED, report(90, cookie="b", reverse=1), report(0, 4, cookie="c")),
    "warnings": f"warning: Report format (-f) flag ignored with JSON output (-J)\n{written(TCP)}iperf3: interrupt\n",
    "--debug": "send_parameters:\n" + written({"tcp": True}, TCP),
    "--json-stream": streamed(report(8)) + streamed(report(0, 4, cookie="b")),
    "--json-stream, cut off": streamed(TCP)[:-9],
    "--json-stream-full-output": streamed(TCP) + written(TCP),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("iperf3") / "test.json"

    def read(text):
        path.write_text(text)
        return read_trace(path)

    return read


@pytest.mark.parametrize("name", OUTPUTS)
def test_every_form_of_output_gives_the_same_link(read, name):
    trace = read(OUTPUTS[name])
    assert (trace.ends_s.tolist(), trace.rate_mbps.tolist()) == ([1, 2, 3], [8, 0, 4])


@pytest.mark.parametrize("end", [UDP["end"], {"sum": interval(0, 3, 50, lost_percent=96)["sum"]}], ids=["new", "old"])
def test_udp_gives_the_rate_received_and_not_the_rate_offered(read, end):
    trace = read(written(UDP | {"end": end}))
    assert trace.duration_s == 3 and trace.rate_mbps == pytest.approx(2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (written(UDP | {"error": "interrupt - the client has terminated"}), "not what arrived"),
        (written(UDP | {"start": UDP["start"] | {"accepted_connection": {}}}), "not what arrived"),
        (written(report(1.05, 1.04, sender=False, protocol="UDP", target_bitrate=2**20)), "did not fill the link"),
        (written(FAILED), "unable to connect"),
        (written(TCP, TCP)[:-40], "cut short"),
    ],
    ids=["interrupted UDP sender", "server that sent UDP", "default UDP rate", "no connection", "cut short"],
)
def test_a_report_that_does_not_tell_the_links_rate_is_refused(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


@given(st.sampled_from(list(OUTPUTS.values())), st.data())
def test_a_damaged_report_gives_a_usable_trace_or_a_user_error(read, text, data):
    at = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.sampled_from(["", "NaN", "e999", "null", "-", "9" * 400, "[" * 5000, '{"event": 1}']))
    with contextlib.suppress(UserError):
        trace = read(text[:at] + junk + text[at + data.draw(st.integers(0, 30)) :])
        assert (np.diff(trace.ends_s, prepend=0) > 0).all() and (trace.rate_mbps >= 0).all()
        assert np.isfinite([trace.ends_s, trace.rate_mbps]).all()
