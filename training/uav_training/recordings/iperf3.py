"""Reads what iperf3 writes with `--json` or `--json-stream`, at either end of a test."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from uav_training.sim.traces import Trace

# iperf3 reports every 0.1 s at the fastest. A far shorter interval is a scrap at the end of a test, or the mistimed
# one after `--omit`, and its rate is wild or null.
SHORTEST_S = 0.01
DEFAULT_UDP_BPS = 2**20  # what `--udp` sends without `--bitrate`
_OBJECT = re.compile(r'\{\s*"')

_Number = Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]  # the bounds keep out NaN and infinity


class _Sum(msgspec.Struct):
    start: _Number
    end: _Number
    bits_per_second: _Number | None
    omitted: bool = False
    sender: bool | None = None  # written since iperf3 3.7
    jitter_ms: float | None = None  # in an interval, only the end that receives UDP writes this
    lost_percent: _Number | None = None

    @property
    def sent(self) -> bool:
        return self.jitter_ms is None if self.sender is None else self.sender


class _Interval(msgspec.Struct):
    sum: _Sum  # over the parallel streams. With `--bidir`, over those from client to server


class _Options(msgspec.Struct):
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    reverse: int = 0
    target_bitrate: float = 0.0


class _Start(msgspec.Struct):
    test_start: _Options = msgspec.field(default_factory=_Options)
    cookie: str = ""  # names the test
    accepted_connection: dict[str, Any] | None = None  # only in a server's report


class _Totals(msgspec.Struct):
    sum_received: _Sum | None = None
    sum: _Sum | None = None  # older releases give only this for UDP: the rate sent, and how much of it was lost


class _Test(msgspec.Struct):
    intervals: list[_Interval]
    start: _Start = msgspec.field(default_factory=_Start)
    end: _Totals = msgspec.field(default_factory=_Totals)
    error: str = ""
    server_output_json: "_Test | None" = None


def is_iperf3(text: str) -> bool:
    return re.search(r"(?m)^[ \t]*\{", text) is not None


def read_iperf3(text: str) -> Trace:
    """The tests of one file, end to end. Raises ValueError with the cause."""
    every = [msgspec.convert(report, _Test) for report in _reports(text)]
    # `--json-stream-full-output` writes each test twice.
    tests = {test.start.cookie or number: test for number, test in enumerate(every) if _steps(test)}.values()
    if not tests:
        raise ValueError(f"iperf3 recorded no interval. {every[-1].error if every else ''}".strip())
    # Where both directions were measured, the one from client to server is the upload.
    uploads = [test for test in tests if not test.start.test_start.reverse] or tests
    lengths_s, bps = np.array([step for test in uploads for step in _received(test)]).T
    return Trace(np.cumsum(lengths_s), bps / 1e6)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects among the warnings and other text that iperf3 writes to the same place."""
    # The figures for single streams are most of a file, and are not needed.
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: {key: value for key, value in pairs if key != "streams"})
    at = 0
    while match := _OBJECT.search(text, at):
        try:
            found, at = decoder.raw_decode(text, match.start())
        except (json.JSONDecodeError, RecursionError) as error:
            if at and text.find("\n", match.start()) < 0:
                return  # a stream that was cut off in its last line
            raise ValueError(f"its JSON is damaged or cut short: {error}") from None
        yield found


def _reports(text: str) -> list[dict[str, Any]]:
    """One for each test. The events of `--json-stream` are put together as `--json` would have written them."""
    reports: list[dict[str, Any]] = []
    streamed: dict[str, Any] | None = None
    for found in _objects(text):
        if "event" in found:
            event = str(found["event"])
            if streamed is None or event == "start":
                reports.append(streamed := {"intervals": []})
            if event == "interval":
                streamed["intervals"].append(found.get("data"))
            elif event != "intervals":
                streamed[event] = found.get("data")
            if event == "end":
                streamed = None
        elif "intervals" in found:  # `--debug` prints other objects too
            reports.append(found)
    return reports


def _steps(test: _Test) -> list[tuple[float, float]]:
    """Each interval's length and rate. When one end is interrupted, the other writes its last interval twice."""
    sums = {(each.sum.start, each.sum.end): each.sum for each in test.intervals if not each.sum.omitted}
    return [
        (each.end - each.start, max(each.bits_per_second, 0.0))
        for each in sums.values()
        if each.bits_per_second is not None and each.end - each.start >= SHORTEST_S
    ]


def _received(test: _Test) -> list[tuple[float, float]]:
    """The steps of what arrived. TCP sends no faster than that for long, but UDP sends whatever it is told to."""
    steps, options = _steps(test), test.start.test_start
    if test.intervals[0].sum.sent:
        if test.server_output_json and (at_server := _steps(test.server_output_json)):
            steps = at_server
        elif options.protocol == "UDP":
            steps = [(sum(length_s for length_s, _ in steps), _mean_received_bps(test))]
    unhindered = min(bps for _, bps in steps) > 0.9 * DEFAULT_UDP_BPS  # a tenth is left for uneven pacing
    if options.protocol == "UDP" and options.target_bitrate == DEFAULT_UDP_BPS and unhindered:
        raise ValueError(
            "this UDP test sent only iperf3's default of 1 Mbit/s, which did not fill the link. "
            "Test with TCP, or give --bitrate a rate above the link's"
        )
    return steps


def _mean_received_bps(test: _Test) -> float:
    """A client learns this from the server when a test ends in good order. A server never learns it."""
    received, sent = test.end.sum_received, test.end.sum
    if not test.error and test.start.accepted_connection is None:
        if received and received.bits_per_second is not None:
            return max(received.bits_per_second, 0.0)
        if sent and sent.bits_per_second is not None and sent.lost_percent is not None:
            return max(sent.bits_per_second * (1 - sent.lost_percent / 100), 0.0)
    raise ValueError(
        "it has a UDP test that tells what was sent, but not what arrived. Use the JSON of the end that received"
    )
