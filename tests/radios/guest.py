"""The scenarios of test_real_components.py, which run as root inside its virtual machine and nowhere else."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.radios.watching import levels, running, wait_until, watching
from uav_runtime.drone.sensors.interfaces import watch_interfaces
from uav_runtime.drone.sensors.lte import check_modem, watch_modem
from uav_runtime.drone.sensors.wifi import check_wifi, watch_wifi
from uav_runtime.system.shipped import shipped_folder

NOBODY = 65534


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


def as_nobody(check, device):
    """The diagnoses' levels by code, from a process without privileges."""
    module = check.__module__
    script = (
        f"import asyncio, {module} as m\nfor f in asyncio.run(m.{check.__name__}({device!r})): print(f.code, f.level)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], user=NOBODY, group=NOBODY, extra_groups=[])
    return dict(line.split() for line in output.decode().splitlines())


@contextmanager
def program(command):
    with subprocess.Popen(command.split(), stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()
            process.wait()


@contextmanager
def radios():
    """wlan0 here, and wlan1 and wlan2 in namespaces of the same names; wlanN is 10.9.0.1N."""
    sh("""
        modprobe mac80211_hwsim radios=3
        for n in 1 2; do
            ip netns add wlan$n; iw phy $(cat /sys/class/net/wlan$n/phy80211/name) set netns name wlan$n
            ip -n wlan$n addr add 10.9.0.1$n/24 dev wlan$n
        done
        ip addr add 10.9.0.10/24 dev wlan0
    """)
    try:
        yield
    finally:
        sh("modprobe -r mac80211_hwsim; ip netns del wlan1; ip netns del wlan2")


def on(radio):
    return "" if radio == "wlan0" else f"ip netns exec {radio} "


def access_point(radio):
    Path("/run/hostapd.conf").write_text(f"interface={radio}\nssid=t\nhw_mode=g\nchannel=1\nieee80211n=1\n")
    return program(f"{on(radio)}hostapd /run/hostapd.conf")


def client(radio):
    Path("/run/wpa.conf").write_text('network={\nssid="t"\nkey_mgmt=NONE\nscan_freq=2412\n}\n')
    return program(f"{on(radio)}wpa_supplicant -i {radio} -c /run/wpa.conf")


def talking_to(radio):
    return program(f"ping -q -i 0.2 -s 1000 -w 100 10.9.0.1{radio[-1]}")


def set_power(radio, dbm):
    """The simulated path loses 50 dB."""
    sh(f"{on(radio)}iw dev {radio} set txpower fixed {100 * dbm}")


def station():
    usable = []
    with watching(watch_wifi, "wlan0") as latest, running(watch_interfaces(["wlan0"], lambda _, up: usable.append(up))):
        latest.failure("wifi.interface")
        with radios(), client("wlan0"):
            latest.failure("wifi.association")
            with access_point("wlan1"), talking_to("wlan1"):
                signal = latest.reading(mode="station", rssi_dbm=-30)
                assert signal.bitrate_mbps >= 1 and signal.tx_failed is not None, signal
                set_power("wlan1", 10)
                latest.reading(rssi_dbm=-40)
                for state, level in (("on", "warn"), ("off", "ok")):
                    sh(f"iw dev wlan0 set power_save {state}")
                    assert as_nobody(check_wifi, "wlan0") == {"wifi.association": "ok", "wifi.power_save": level}
                sh("iw dev wlan0 scan freq 2412 >/dev/null")  # its wireless events are no change of state
            latest.reading(rssi_dbm=None, stations=0)
            wait_until(lambda: usable == [False, True, False], lambda: usable)
        latest.failure("wifi.interface")
        with radios():
            latest.reading(mode="station")


def follows_traffic(latest, mode):
    latest.reading(mode=mode, stations=2)
    set_power("wlan1", 10)
    set_power("wlan2", 0)
    for radio, rssi_dbm in (("wlan2", -50), ("wlan1", -40)):
        with talking_to(radio):
            latest.reading(rssi_dbm=rssi_dbm)


def ap():
    with radios(), access_point("wlan0"), watching(watch_wifi, "wlan0") as latest:
        latest.reading(mode="ap", stations=0)
        assert levels(asyncio.run(check_wifi("wlan0"))) == {"wifi.association": "warn"}
        with client("wlan1"), client("wlan2"):
            follows_traffic(latest, "ap")


def adhoc():
    with radios(), watching(watch_wifi, "wlan0") as latest:
        for name in ("wlan0", "wlan1", "wlan2"):
            sh(f"{on(name)}iw dev {name} set type ibss; {on(name)}ip link set {name} up")
            sh(f"{on(name)}iw dev {name} ibss join t 2412 fixed-freq 02:00:00:00:00:99")
        follows_traffic(latest, "adhoc")


def serial_port():
    """ttyS1 is a UART with the emulated modem at its far end. Unlike a pty, it is locked as a modem's port is."""
    assert as_nobody(check_modem, "/dev/ttyS1") == {"modem.permission": "fail"}
    sh("chmod 666 /dev/ttyS1")
    with watching(watch_modem, "/dev/ttyS1") as latest:
        latest.reading(rsrp_dbm=-95, rsrq_db=-10, sinr_db=12)
        assert as_nobody(check_modem, "/dev/ttyS1") == {"modem.busy": "fail"}
    assert as_nobody(check_modem, "/dev/ttyS1") == {"modem.port": "ok", "modem.signal": "ok"}


# ModemManager takes no pty, only a test socket, and asks far more than the signal.
REPLIES = {
    "+CGMI": "Test",
    "+CGMM": "Modem",
    "+CGMR": "1",
    "+CGSN": "123456789012347",
    "+CIMI": "001010000000001",
    "+GCAP": "+GCAP: +CGSM",
    "+WS46=?": "+WS46: (28)",
    "+WS46?": "+WS46: 28",
    "+CPIN?": "+CPIN: READY",
    "+CFUN?": "+CFUN: 1",
    "+CSCS=?": '+CSCS: ("IRA")',
    "+CSCS?": '+CSCS: "IRA"',
    "+CGDCONT=?": '+CGDCONT: (1-3),"IP",,,(0),(0)',
    "+COPS?": '+COPS: 0,2,"00101",7',
    "+CSQ": "+CSQ: 20,99",
    "+CESQ": "+CESQ: 99,99,255,255,20,46",
    "+CESQ=?": "+CESQ: (0-63,99),(0-7,99),(0-96,255),(0-49,255),(0-34,255),(0-97,255)",
} | {f"+{name}?": f"+{name}: 0,1" for name in ("CREG", "CGREG", "CEREG")}


def answer(connection):
    with connection, suppress(OSError):
        pending = ""
        while data := connection.recv(1024):
            *commands, pending = (pending + data.decode()).split("\r")
            for command in commands:
                reply = REPLIES.get(command.strip().removeprefix("AT"))
                text = f"{reply}\r\n\r\nOK" if reply else "ERROR" if command.endswith("?") else "OK"
                connection.sendall(f"\r\n{text}\r\n".encode())


def serve(listener):
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


@contextmanager
def manager():
    with program("ModemManager --test-enable --no-auto-scan --test-no-udev --test-no-suspend-resume"):
        sh("""
            until busctl --auto-start=no call org.freedesktop.ModemManager1 /org/freedesktop/ModemManager1 \
                org.freedesktop.ModemManager1.Test SetProfile ssas t generic 1 abstract:modem; do sleep 1; done
            until mmcli -m any --enable; do sleep 1; done
        """)
        yield


def modemmanager():
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("\0abstract:modem")
    listener.listen()
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    sh("systemctl start dbus polkit")
    assert levels(asyncio.run(check_modem("modemmanager"))) == {"modem.manager": "fail"}  # and does not start it
    with manager():
        wait_until(lambda: as_nobody(check_modem, "modemmanager") == {"modem.permission": "fail"})
        rule = (shipped_folder("systemd") / "uav-runtime.polkit.rules").read_text()
        Path("/etc/polkit-1/rules.d/50-test.rules").write_text(rule.replace('"uav-runtime"', '"nobody"'))
        wait_until(lambda: as_nobody(check_modem, "modemmanager") == {"modem.port": "ok", "modem.signal": "ok"})
    with watching(watch_modem, "modemmanager") as latest:
        for index in (46, 61):
            latest.failure("modem.manager")
            with manager():
                latest.reading(technology="LTE")
                REPLIES["+CESQ"] = f"+CESQ: 99,99,255,255,20,{index}"
                latest.reading(rsrp_dbm=index - 141, rsrq_db=-10, sinr_db=None)


if __name__ == "__main__":
    assert "uav_runtime_guest" in Path("/proc/cmdline").read_text(), "this reconfigures the machine it runs on"
    for scenario in (station, ap, adhoc, serial_port, modemmanager):
        started_at_s = time.monotonic()
        try:
            scenario()
            print(f"PASSED {scenario.__name__} in {time.monotonic() - started_at_s:.0f} s on {os.uname().release}")
        except Exception:
            traceback.print_exc()
