import asyncio
import errno
import fcntl
import os
import subprocess
import termios
import threading
from contextlib import contextmanager

import pytest

from tests.radios.watching import Watched, levels, running, wait_until, watching
from uav_runtime.drone.sensors import polling
from uav_runtime.drone.sensors.lte import at, check_modem, port, watch_modem
from uav_runtime.drone.sensors.lte.replies import VENDORS
from uav_sitl.modem import FAMILIES, IMSI, EmulatedModem, Query

READ_ONLY = {"AT", "AT+CGMI", "AT+CGMM", "AT+CESQ", "AT+CSQ", 'AT+QENG="servingcell"', "AT+QCSQ", "AT+CPSI?"}
READ_ONLY |= {"AT#RFSTS", "AT!GSTATUS?", "AT+UCGED?", "AT^HCSQ?"}


@pytest.fixture
def modem():
    with EmulatedModem() as modem:
        yield modem


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(port, "REPLY_TIMEOUT_S", 0.1)
    monkeypatch.setattr(at, "RECHECK_EVERY", 5)


def check(path):
    return asyncio.run(check_modem(str(path)))


@pytest.mark.parametrize("rebadged", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_found_and_followed(family, rebadged):
    with EmulatedModem(family) as modem:
        if rebadged:
            modem.family = modem.family._replace(maker="INCORPORATED")
        with watching(watch_modem, str(modem.path)) as latest:
            modem.set_signal(-101, -15, -4)
            latest.reading(rsrp_dbm=-101, rsrq_db=-15, sinr_db=None if family == "3gpp" else -4)
            modem.set_no_service()
            latest.reading(rsrp_dbm=None, rsrq_db=None, sinr_db=None, technology=None)
            assert latest.failure("modem.signal").level == "warn"
            modem.set_signal(-80, -7, 20)
            latest.reading(rsrp_dbm=-80, rsrq_db=-7)
            assert latest.fault is None
        assert set(modem.commands) <= READ_ONLY


def test_a_known_maker_gets_no_other_makers_queries(modem):
    assert levels(check(modem.path)) == {"modem.port": "ok", "modem.signal": "ok"}
    assert list(modem.commands)[3:] == list(VENDORS["quectel"].commands)


def test_another_modem_plugged_in_is_picked_up(modem):
    with watching(watch_modem, str(modem.path)) as latest:
        latest.reading(technology="LTE")
        modem.unplug()
        assert "unplugged" in latest.failure("modem.port").message
        modem.family = FAMILIES["quectel-5g"]
        modem.plug()
        latest.reading(technology="5G-NSA")


def test_a_hung_modem_is_a_fault_until_it_wakes(modem, impatient):
    with watching(watch_modem, str(modem.path)) as latest:
        latest.reading()
        modem.hung = True
        latest.failure("modem.silent")
        modem.hung = False
        latest.reading(rsrp_dbm=-95)


def test_queries_refused_while_starting_are_tried_again(modem, impatient):
    ready = FAMILIES["huawei"]._replace(maker="Acme")
    modem.family = ready._replace(queries={})
    with watching(watch_modem, str(modem.path)) as latest:
        assert "refuses" in latest.failure("modem.signal").message
        modem.family = ready._replace(queries={"AT+CSQ": ready.queries["AT+CSQ"]})
        latest.reading(rssi_dbm=-69, rsrp_dbm=None)
        modem.family = ready
        latest.reading(rsrp_dbm=-95)


def test_a_modem_that_ignores_unknown_commands_is_still_read(impatient):
    class Terse(EmulatedModem):
        hung = property(lambda self: self.answer(self.commands[-1]) is None, lambda *_: None)

    with Terse("3gpp") as modem:
        modem.family = modem.family._replace(maker="Quectel")
        with watching(watch_modem, str(modem.path)) as latest:
            latest.reading(rsrp_dbm=-95)


@contextmanager
def opened(path):
    descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def held_by_another_process(path):
    with opened(path) as descriptor, subprocess.Popen(["sleep", "60"], stdin=descriptor) as process:
        try:
            yield process
        finally:
            process.kill()


def test_an_exclusive_port_is_left_alone_even_by_root(modem):
    with opened(modem.path) as descriptor:
        fcntl.ioctl(descriptor, termios.TIOCEXCL)
        settings = termios.tcgetattr(descriptor)
        (diagnosis,) = check(modem.path)
        assert (diagnosis.code, "ModemManager" in diagnosis.message) == ("modem.busy", True)
        assert not modem.commands
        assert termios.tcgetattr(descriptor) == settings


def test_another_reader_is_named_and_given_way_to(modem, impatient):
    with watching(watch_modem, str(modem.path)) as latest:
        latest.reading()
        with held_by_another_process(modem.path) as process:
            assert f"(process {process.pid})" in latest.failure("modem.busy").message
        latest.reading()


def test_doctor_does_not_share_the_daemons_port(modem):
    with watching(watch_modem, str(modem.path)) as latest:
        latest.reading()
        assert levels(check(modem.path)) == {"modem.busy": "fail"}
    wait_until(lambda: check(modem.path)[0].level == "ok")


def test_things_that_are_not_ports_are_not_written_to(tmp_path):
    (tmp_path / "notes").write_text("keep")
    for path in (tmp_path / "notes", tmp_path, "/dev/null"):
        assert "not a serial port" in check(path)[0].message
    assert (tmp_path / "notes").read_text() == "keep"
    assert "does not exist" in check(tmp_path / "ttyUSB9")[0].message


def test_a_forbidden_port_names_the_group(modem, monkeypatch):
    def forbid(*_):
        raise OSError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", forbid)
        (diagnosis,) = check(modem.path)
    assert (diagnosis.code, "dialout" in diagnosis.fix) == ("modem.permission", True)


def test_the_subscriber_id_stays_out_of_diagnoses_and_logs(monkeypatch, caplog):
    def crash(reply, _):
        raise ValueError(reply)

    caplog.set_level("DEBUG")
    with EmulatedModem("telit") as modem:
        diagnoses = check(modem.path)
        modem.family = modem.family._replace(queries={"AT#RFSTS": Query(lambda _: f'#RFSTS: "{IMSI}"', None)})
        diagnoses += check(modem.path)
        monkeypatch.setitem(VENDORS, "telit", VENDORS["telit"]._replace(decode=crash))
        diagnoses += check(modem.path)
    assert [diagnosis.level for diagnosis in diagnoses] == ["ok", "ok", "fail", "fail"]
    assert IMSI not in f"{diagnoses} {caplog.text}"


def test_a_stuck_driver_is_reported_and_holds_up_neither_the_loop_nor_cancelling(monkeypatch):
    monkeypatch.setattr(polling, "STUCK_AFTER_S", 0.05)
    released, closed, latest = threading.Event(), threading.Event(), Watched(5)

    def readings():
        try:
            released.wait()
            yield "late"
        finally:
            closed.set()

    with running(polling.poll("modem", readings, latest, lambda _: None)):
        latest.failure("modem.stuck")
    released.set()
    assert closed.wait(60)
    assert latest.age_s(0) is None
