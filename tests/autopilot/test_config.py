import contextlib
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.config.autopilot import Endpoint, MavlinkConfig
from uav_runtime.ground.geodesy import Base


@pytest.mark.parametrize(
    ("url", "endpoint"),
    [
        ("udpin:127.0.0.1:14551", ("udpin", "127.0.0.1", 14551)),
        ("udp:localhost:14551", ("udpin", "localhost", 14551)),
        ("127.0.0.1:14551", ("udpin", "127.0.0.1", 14551)),
        (" UDPOUT:[::1]:14550 ", ("udpout", "::1", 14550)),
        ("udpbcast:127.255.255.255:14550", ("udpbcast", "127.255.255.255", 14550)),
        ("tcp:127.0.0.1:5760", ("tcp", "127.0.0.1", 5760)),
        ("tcpin::5760", ("tcpin", "", 5760)),
        ("/dev/serial/by-path/pci-0:1.2:1.0", ("serial", "/dev/serial/by-path/pci-0:1.2:1.0", 57600)),
        ("/dev/serial0,921600", ("serial", "/dev/serial0", 921600)),
    ],
)
def test_pymavlinks_spellings(url, endpoint):
    assert MavlinkConfig(url).endpoint == Endpoint(*endpoint)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"url": "flight.tlog"}, "neither a serial device"),
        ({"url": "bin/arducopter.elf"}, "neither a serial device"),
        ({"url": sys.executable}, "not a serial device"),
        ({"url": "udpin:14550"}, "HOST:PORT"),
        ({"url": "tcp::5760"}, "no host"),
        ({"url": "tcp:127.0.0.1:70000"}, "port"),
        ({"url": "tcp:a..b:5760"}, "not a host"),
        ({"url": "/dev/serial0", "baud": 57}, "baud"),
        ({"url": "/dev/serial0", "system_id": 255}, "ground station"),
        ({"url": "/dev/serial0", "system_id": 0}, "1 to 254"),
        ({"url": "/dev/serial0", "component_id": 1}, "191 to 194"),
        ({"url": "/dev/serial0", "sysid": 1}, "unknown field"),
    ],
)
def test_bad_settings_name_their_cause(table, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert(table, MavlinkConfig)


@given(st.sampled_from(["", "/", "tcp:", "udp:"]), st.text())
def test_any_url_is_parsed_or_refused(prefix, rest):
    with contextlib.suppress(ValueError):
        assert MavlinkConfig(prefix + rest).endpoint.number > 0


@pytest.mark.parametrize("place", [(91, 0), (0, 181), (float("nan"), 0), (0, 0, 584_000)])
def test_a_base_must_be_on_earth(place):
    with pytest.raises(ValueError, match="must be from"):
        Base(*place)
