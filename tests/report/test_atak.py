"""Kept finds on ATAK. All that is sent goes to listeners that these tests open on loopback."""

import socket
import time
from xml.etree import ElementTree

import pytest

from benchmarks.made_up_flights import task
from benchmarks.served import ServedPage
from tests.report.flights import flying, found
from uav_runtime.report.handover.atak import REPEAT_S, STALE_S, Marker, Markers
from uav_runtime.report.records.sections import Point

HERE = Marker("7 person", "Kept.", Point(-70.5, -33.5), 8.2)
PATIENCE_S = 60


def told(markers, now_s):
    """The type of each message that is due, and the uid that it is about."""
    events = []
    for number in markers.due(now_s):
        events.append(ElementTree.fromstring(markers.message(number, now_s)))
        markers.sent(number, now_s)
    return [(event.get("type"), (event.findall("detail/link") or [event])[0].get("uid")) for event in events]


def test_a_marker_is_an_event_with_its_name_radius_and_times():
    (markers := Markers("s", 0)).show({7: HERE}, 0)
    event = ElementTree.fromstring(markers.message(7, 1_790_000_000.25))
    assert (event.get("time"), event.get("stale")) == ("2026-09-21T14:13:20.250Z", "2026-09-21T20:13:20.250Z")
    unknown = {"hae": "9999999", "le": "9999999"}
    assert event.find("point").attrib == {"lat": "-33.5000000", "lon": "-70.5000000", "ce": "8.2"} | unknown
    assert (event.find("detail/contact").get("callsign"), event.findtext("detail/remarks")) == ("7 person", "Kept.")


def test_a_change_goes_at_once_and_all_is_repeated():
    (markers := Markers("s", 0)).show({7: HERE, 8: HERE}, 0)
    assert told(markers, 0) == [("b-m-p-s-m", "s.7"), ("b-m-p-s-m", "s.8")] and not told(markers, 1)
    markers.show({7: HERE, 8: HERE._replace(point=Point(-70.6, -33.5))}, 2)
    assert told(markers, 2) == [("b-m-p-s-m", "s.8")]
    assert told(markers, REPEAT_S) == [("b-m-p-s-m", "s.7")]
    assert len(told(markers, -3600)) == 2  # The clock was set back.


def test_a_withdrawal_is_repeated_until_the_marker_is_stale_and_outlasts_a_restart():
    (markers := Markers("s", 0)).show({7: HERE, 8: HERE}, 0)
    markers = Markers("s", 10, markers.saved())
    for now_s in (10, STALE_S):
        markers.show({8: HERE}, now_s)
        assert told(markers, now_s) == [("t-x-d-d", "s.7"), ("b-m-p-s-m", "s.8")]
    markers.show({8: HERE}, STALE_S + 100)
    assert told(markers, STALE_S + 100) == [("b-m-p-s-m", "s.8")]
    assert not told(Markers("s", 0, b"{torn"), 0)


def test_a_search_that_has_ended_leaves_its_markers_and_still_withdraws():
    (markers := Markers("s", 0)).show({7: HERE, 8: HERE}, 0)
    markers.show({8: HERE}, 1)
    markers.leave()
    markers.show({}, 2)
    assert told(markers, 2) == [("t-x-d-d", "s.7")]


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr("uav_runtime.report.web.handover.ATAK_EVERY_S", 0.02)


def listener_of(transport):
    listener = socket.socket(type={"udp": socket.SOCK_DGRAM, "tcp": socket.SOCK_STREAM}[transport])
    listener.bind(("127.0.0.1", 0))
    listener.settimeout(PATIENCE_S)
    return listener, f"{transport}://127.0.0.1:{listener.getsockname()[1]}"


def heard(listener, wanted):
    """The next event for which `wanted` holds. Others are repeats."""
    while True:
        if listener.type == socket.SOCK_DGRAM:
            event = ElementTree.fromstring(listener.recv(65536))
        else:
            with listener.accept()[0] as connection, connection.makefile("rb") as file:
                event = ElementTree.fromstring(file.read())
        assert "rock" not in ElementTree.tostring(event, "unicode")
        if wanted(event):
            return event


def keep_the_person(served):
    finds = [task(n, 30 * n, flying(30 * n), output=found(label)) for n, label in enumerate(["person", "rock"], 1)]
    served.store.add("drone-1", "run", finds)
    served.post("/export/csv", {})  # which numbers them
    served.post("/finds/1/verdict", {"verdict": "kept"}).json()


def notices_become(served, wanted):
    until_s = time.monotonic() + PATIENCE_S
    while not wanted(served.get("/fleet").text):
        assert time.monotonic() < until_s
        time.sleep(0.02)


def test_only_a_kept_find_goes_and_its_dismissal_follows_even_after_a_restart(tmp_path):
    listener, atak = listener_of("udp")
    with listener:
        with ServedPage(tmp_path, atak=atak) as served:
            keep_the_person(served)
            kept = heard(listener, lambda _: True)
            assert float(kept.find("point").get("lon")) == pytest.approx(flying(30).lon_deg, abs=1e-7)
            served.post("/finds/1/note", {"note": "</remarks> & \x02"}).json()
            noted = heard(listener, lambda event: event.findtext("detail/remarks").endswith("</remarks> & \ufffd"))
            assert noted.get("uid") == kept.get("uid")
        with ServedPage(tmp_path) as served:
            served.post("/export/csv", {})  # which waits until the store is read
            served.post("/finds/1/verdict", {"verdict": "dismissed"}).json()
        with ServedPage(tmp_path, atak=atak):
            withdrawal = heard(listener, lambda event: event.get("type") == "t-x-d-d")
    assert withdrawal.find("detail/link").get("uid") == kept.get("uid")
    assert withdrawal.find("detail/__forcedelete") is not None


def test_a_server_that_is_down_is_told_of_and_gets_the_find_once_it_is_up(tmp_path):
    listener, atak = listener_of("tcp")
    with listener, ServedPage(tmp_path, atak=atak) as served:
        keep_the_person(served)
        notices_become(served, lambda text: f"ATAK at {atak} cannot be reached" in text)
        listener.listen()
        assert heard(listener, lambda _: True).find("detail/contact").get("callsign") == "1 person"
        notices_become(served, lambda text: "ATAK" not in text)
