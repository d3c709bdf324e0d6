"""Against a stand-in on a private bus. test_real_components.py has the real ModemManager."""

import asyncio
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from dbus_fast import BusType, Message, MessageType, Variant
from dbus_fast.aio import MessageBus

from tests.radios.watching import levels, running, wait_until, watching
from uav_runtime.drone.sensors.lte import check_modem, judge_signal, modemmanager, watch_modem

SERVICE = "org.freedesktop.ModemManager1"


def figures(**values):
    return Variant("a{sv}", {name: Variant("d", float(value)) for name, value in values.items()})


class Manager:
    def __init__(self, modems=("wwan0",), allowed=True):
        self.modems, self.allowed, self.state, self.rate, self.ready = modems, allowed, 11, 0, False
        self.refreshes, self.snr_step, self.lte = True, 0.0, {}

    def handle(self, call):
        if call.message_type is not MessageType.METHOD_CALL:
            return None
        if call.member == "GetManagedObjects":
            modems = {f"/{n}": {f"{SERVICE}.Modem": {"Ports": Variant("a(su)", [[n, 2]])}} for n in self.modems}
            return Message.new_method_return(call, "a{oa{sa{sv}}}", [modems])
        if call.member == "Get":
            return Message.new_method_return(call, "v", [Variant("i", self.state)])
        if call.member == "GetAll":
            if self.rate and self.refreshes:  # a refresh that fails leaves the old figures
                snr = self.lte.get("snr", 7.5) + self.snr_step
                self.lte = {"rsrp": -90 - int(call.path[-1]), "rsrq": -10, "snr": snr}
            lte = figures(**self.lte)
            return Message.new_method_return(call, "a{sv}", [{"Rate": Variant("u", self.rate), "Lte": lte}])
        if not self.allowed:
            return Message.new_error(call, f"{SERVICE}.Error.Core.Unauthorized", "no")
        (self.rate,) = call.body
        if not self.rate:
            self.lte = {}
        return Message.new_method_return(call)

    async def serve(self):
        bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
        try:
            bus.add_message_handler(self.handle)
            await bus.request_name(SERVICE)
            self.ready = True
            await asyncio.Future()
        finally:
            bus.disconnect()


@contextmanager
def started(**options):
    manager = Manager(**options)
    with running(manager.serve()):
        wait_until(lambda: manager.ready)
        yield manager


@pytest.fixture
def bus(monkeypatch, tmp_path):
    if not shutil.which("dbus-daemon"):
        pytest.skip("needs dbus-daemon")
    for name in ("REFRESH_S", "UNCHANGED_S"):
        monkeypatch.setattr(modemmanager, name, 0.1)
    command = ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address=unix:dir={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", daemon.stdout.readline().strip())
        yield daemon
        daemon.terminate()


def check(interface=None):
    return asyncio.run(check_modem("modemmanager", interface))


def test_reports_are_turned_on_again_after_a_restart(bus):
    with watching(watch_modem, "modemmanager") as latest:
        for _ in range(2):
            latest.failure("modem.manager")
            with started() as manager:
                latest.reading(rsrp_dbm=-90, rsrq_db=-10, sinr_db=7.5)
                assert manager.rate == 1


def test_the_last_cells_figures_are_not_passed_off_as_current(bus):
    with started() as manager, watching(watch_modem, "modemmanager") as latest:
        latest.reading(rsrp_dbm=-90)
        manager.state = 7  # searching
        latest.reading(rsrp_dbm=None)
        manager.state = 2
        assert "locked" in latest.failure("modem.state").message


def test_a_user_without_rights_is_told_of_polkit_and_reads_once_root_has_set_a_rate(bus):
    with started(allowed=False) as manager:
        assert "polkit" in check()[0].fix
        manager.rate, manager.snr_step = 2, 0.1
        assert levels(check()) == {"modem.port": "ok", "modem.signal": "ok"}
        manager.refreshes = False
        assert levels(check()) == {"modem.stale": "warn"}


def test_figures_left_over_by_a_failed_refresh_go_stale(bus):
    with started() as manager, watching(watch_modem, "modemmanager") as latest:
        latest.reading(rsrp_dbm=-90)
        manager.refreshes = False
        latest.failure("modem.stale")
        manager.refreshes = True
        latest.reading(rsrp_dbm=-90)


def test_a_steady_signal_is_fresh_and_another_programs_rate_stays(bus):
    with started() as manager:
        manager.rate = 2
        assert (levels(check())["modem.signal"], manager.rate) == ("ok", 2)


def test_an_mbim_modem_that_gives_only_rssi_is_on_lte():
    signal = modemmanager.decode({"Lte": figures(rssi=-71)})
    assert (signal.technology, signal.rssi_dbm, judge_signal(signal).level) == ("LTE", -71, "ok")


def test_the_interface_picks_among_modems(bus):
    with started(modems=("wwan0", "wwan1")) as manager:
        assert "RSRP -91 dBm" in check("wwan1")[1].message
        assert "2 modems" in check()[0].message
        manager.modems = ()
        assert "no modem" in check()[0].message


def test_no_bus(monkeypatch, tmp_path):
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path}/none")
    assert levels(check()) == {"modem.manager": "fail"}


def test_5g_legs():
    lte, nr = figures(rsrp=-89, rsrq=-13, snr=12), figures(rsrp=-76, rsrq=-11, snr=21)
    both = modemmanager.decode({"Lte": lte, "Nr5g": nr})
    assert (both.technology, both.rsrp_dbm, both.nr.rsrp_dbm) == ("5G-NSA", -89, -76)
    assert modemmanager.decode({"Lte": figures(), "Nr5g": nr}).technology == "5G-SA"
    assert modemmanager.decode({"Lte": lte, "Nr5g": figures(rsrp=-32768, snr=-3276.8)}).technology == "LTE"
    assert modemmanager.decode({"Lte": figures(), "Umts": figures(rscp=-78)}).technology == "2G/3G"
