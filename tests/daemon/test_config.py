import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, EdgeConfig, load_config
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.system import tls
from uav_runtime.system.address import split_address


def load(tmp_path, text, kind=DroneConfig):
    (tmp_path / "config.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(tmp_path / "config.toml", kind)


def test_init_binds_each_link_to_its_radio_and_caps_lte(tmp_path):
    create_fleet(tmp_path, 2, "192.0.2.1:7000", "edge.example.org:7447")
    drone = load_config(tmp_path / "drone-2" / "config.toml", DroneConfig)
    assert (drone.links.wifi.interface, drone.links.lte.interface) == ("wlan0", "wwan0")
    assert (drone.links.wifi.budget_mb, drone.links.lte.budget_mb) == (None, 5000)
    assert drone.socket == str(tmp_path / "drone-2" / "tasks.sock")
    assert tls.own_name(drone.credentials) == "drone-2"
    assert load_config(tmp_path / "edge" / "config.toml", EdgeConfig).listen == "0.0.0.0:7000"
    assert {stat.S_IMODE(key.stat().st_mode) for key in tmp_path.rglob("*.key")} == {0o600}
    assert [path.parent.name for path in tmp_path.rglob("fleet.key")] == ["authority"]


def test_init_without_addresses_stays_on_loopback_and_overwrites_nothing(tmp_path):
    create_fleet(tmp_path, 1)
    assert load_config(tmp_path / "edge" / "config.toml", EdgeConfig).listen == "127.0.0.1:7447"
    assert load_config(tmp_path / "drone-1" / "config.toml", DroneConfig).links.lte.interface is None
    with pytest.raises(UserError, match="already exists"):
        create_fleet(tmp_path, 1)
    with pytest.raises(UserError, match="not those of a drone"):
        tls.own_name(str(tmp_path / "edge" / "credentials"))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = '[links.wifi]\nedge = "192.0.2.1:7447"\n\n[cost]\ntime = 1\n'
    assert load(tmp_path, b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sockett = 'x'", "unknown key `sockett`"),
        ("[links.wifi]\nedge = 'a:1'\nmodem = 'x'", "links.wifi: unknown key `modem`"),
        ("[links.wifi]\nedge = 7447", "links.wifi.edge: Expected `str`, got `int`"),
        ("[links.wifi]\nedge = 'van'", "links.wifi: 'van' is not HOST:PORT"),
        ("[links.lte]\nbudget_mb = 5", "links.lte: the key `edge` is missing"),
        ("[cost]\ntime = 0\nenergy = 0", "cost: time and energy cannot both be 0"),
        ("[cost]\ntime = nan", "cost.time"),
        ("[workloads.find]\nmodle = 'x'", "workloads.find: unknown key `modle`"),
        ("[mavlink]\nurl = 'udpin:127.0.0.1:1'\nsystem_id = 255", "belongs to the ground station"),
        ("", "is empty"),
        ("format = '1'", "format: Expected `int`"),
        ("format = 2", "has format 2"),
        ("listen = 'a:1'", "it is an edge's config"),
        ("socket = tasks.sock", r"not valid TOML.*line 1"),
        ("socket = 'x'".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_config_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message) as raised:
        load(tmp_path, text)
    assert "config.toml" in str(raised.value)


@given(st.text(":[]a1. -", max_size=12) | st.text())
def test_an_address_is_split_or_refused(text):
    try:
        host, port = split_address(text)
    except ValueError as error:
        assert repr(text) in str(error)
    else:
        assert host in text
        assert 0 < port < 65536
