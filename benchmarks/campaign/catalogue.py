"""Every kind of fault. Each is caused, held for a moment and lifted; recovering is left to the product."""

import contextlib
import ctypes
import fcntl
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import psutil
from pymavlink.dialects.v20 import common as mavlink

from benchmarks.campaign.fleet import DISK_SIZE, PATIENCE_S, mount, patient_client
from benchmarks.campaign.offers import taking_a_model, under_way
from benchmarks.stand_ins import WORKLOADS
from uav_runtime.install.fleet.setup import add_drone
from uav_runtime.protocol.client_frames import Submit
from uav_runtime.protocol.framing import pack
from uav_runtime.system.name_lists import REVOKED_FILE, add_names
from uav_runtime.system.shipped import shipped_model
from uav_runtime.system.unix_socket import socket_address
from uav_sitl.bench import Drone
from uav_sitl.namespaces import EDGE_ADDRESS, INTERFACES, drone_address
from uav_sitl.processes import Service, amend_config, free_port, wait_for

IN_MODIFY, IN_CLOSE_WRITE, IN_MOVE_SELF = 0x2, 0x8, 0x800
YEAR_S = 31_557_600
PROVOKE_EVERY_S = 5.0


class Fault(NamedTuple):
    name: str
    cause: Callable  # takes the fleet, the service and a random generator; a link's also takes the link
    needs: str | None = None
    fatal: bool = False  # the process is restarted


def hold(rng):
    """Mostly a flicker; now and then long enough for a connection to be given up."""
    time.sleep(rng.uniform(2, 5) if rng.random() < 0.08 else rng.uniform(0.1, 1.0))


# Links.


@contextlib.contextmanager
def blocked(fleet, radio, *directions):
    """What was sent meanwhile arrives late, as out of a modem's buffer."""
    held = []

    def block():
        for name in directions:
            setattr(radio, name, lambda *arguments, name=name: held.append((name, arguments)))

    def release():
        for name in directions:
            delattr(radio, name)
        for name, arguments in held:
            getattr(radio, name)(*arguments)

    fleet.bench.call(block)
    try:
        yield
    finally:
        fleet.bench.call(release)


def one_way(direction, fleet, drone, rng, link):
    with blocked(fleet, drone.carriers[link].radio, direction):
        hold(rng)


def cut(fleet, drone, rng, link, wait=hold):
    rate_mbps = drone.carriers[link].radio.rate_mbps
    fleet.bench.set_link(drone, link, 0)
    wait(rng)
    fleet.bench.set_link(drone, link, rate_mbps)
    wait_for(lambda: drone.carriers[link].radio.rate_mbps, "the radio", PATIENCE_S)


def flapping(fleet, drone, rng, link):
    for _ in range(rng.randrange(3, 7)):
        cut(fleet, drone, rng, link, lambda rng: time.sleep(rng.uniform(0.02, 0.2)))
        time.sleep(rng.uniform(0.02, 0.2))


def reset(fleet, drone, rng, link):
    if link in drone.relays:
        fleet.bench.call(drone.relays[link].cut)
    else:
        fleet.bench.namespaces[drone.name].ip(f"link set {INTERFACES[link]} down")
        hold(rng)
        fleet.bench.namespaces[drone.name].ip(f"link set {INTERFACES[link]} up", _default_route(link))


def new_address(fleet, drone, rng, link):
    number, interface = fleet.drones.index(drone) + 1, INTERFACES[link]
    old = fleet.addresses.get((drone, link), drone_address(number, link))
    network, _, host = old.rpartition(".")
    new = fleet.addresses[drone, link] = f"{network}.{int(host) % 250 + 2}"
    own, edge = fleet.bench.namespaces[drone.name], fleet.bench.namespaces["edge"]
    own.ip(f"address delete {old}/32 dev {interface}")
    edge.ip(f"route delete {old}", f"route add {new} dev {link}{number}")
    hold(rng)
    own.ip(f"address add {new}/32 dev {interface}", _default_route(link))


def _default_route(link):
    return f"route replace default dev {INTERFACES[link]} metric {list(INTERFACES).index(link) + 1}"


# Devices and clients.


def modem_unplugged(fleet, drone, rng):
    fleet.modems[drone].unplug()
    hold(rng)
    fleet.modems[drone].plug()


def autopilot_gone(fleet, drone, rng):
    fleet.telemetry[drone].silent = True
    time.sleep(rng.uniform(0.5, 4.0))
    fleet.telemetry[drone].silent = False


def autopilot_flooding(fleet, drone, rng):
    codec = mavlink.MAVLink(None, 1, 1)
    frames = bytes(codec.attitude_encode(1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1).pack(codec)) * 30
    with drone.network(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        for _ in range(100):  # 30,000 messages and some noise, in about a second
            for datagram in [frames] * 10 + [rng.randbytes(1000)]:
                sock.sendto(datagram, ("127.0.0.1", fleet.telemetry[drone].port))
            time.sleep(0.01)


@contextlib.contextmanager
def _bare_client(drone):
    with socket.socket(socket.AF_UNIX) as sock, socket_address(drone.socket) as address:
        wait_for(lambda: not sock.connect_ex(address), "the daemon, which another fault has down", PATIENCE_S)
        with contextlib.suppress(OSError):
            sock.recv(4096)  # the greeting
        sock.settimeout(0.5)
        with contextlib.suppress(OSError):
            yield sock


def _task(workload, size):
    now = time.monotonic()
    return pack(Submit(1, workload, 1.0, None, now, now), size) + b"bare:stray".ljust(size)


def client_vanishes(fleet, drone, rng):
    with _bare_client(drone) as sock:
        sock.sendall(_task("witness", 100) * 5 + _task("witness", 2_000_000)[: rng.randrange(1, 2_000_000)])


def client_never_reads(fleet, drone, rng):
    with _bare_client(drone) as sock:
        for _ in range(100):  # the long name comes back in each refusal, which soon fills the socket
            sock.sendall(_task("witness", 100) + _task("x" * 10_000, 100))
        hold(rng)


def client_babbles(fleet, drone, rng):
    with _bare_client(drone) as sock:
        sock.sendall(_task("witness", 100) + rng.randbytes(1000))
        hold(rng)


def clock_jumps(fleet, service, rng):
    fleet.set_clock(service, rng.choice((-1, 1)) * rng.choice((5, 3600, 40 * 86400, 20 * YEAR_S)))
    time.sleep(rng.uniform(1.0, 2.0))
    fleet.set_clock(service, 0)


# Processes and their disks.


def killed(fleet, service, rng):
    service.kill()
    hold(rng)
    fleet.start(service)


def restarted(fleet, service, rng):
    assert service.stop() == 0, "it did not stop cleanly"
    fleet.start(service)


def frozen(fleet, service, rng):
    service.signal(signal.SIGSTOP)
    hold(rng)
    service.signal(signal.SIGCONT)


def reloaded(fleet, service, rng):
    def readiness():
        service.check_alive()
        return len(re.findall(r"takes tasks at|edge listening on", service.log.read_text()))

    before = readiness()
    service.signal(signal.SIGHUP)
    wait_for(lambda: readiness() > before, "the reload", PATIENCE_S)


def worker_dies(fleet, service, rng):
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(psutil.Process(service.pid).children, "a worker", PATIENCE_S)[0].kill()


def boots_in_1970(fleet, service, rng):
    service.kill()
    fleet.set_clock(service, 100 - time.time())
    fleet.start(service)
    time.sleep(rng.uniform(1.0, 2.0))
    fleet.set_clock(service, 0)


def killed_writing(path, provoke, fleet, service, rng):
    """The kernel sends SIGKILL from inside the write itself, as inotify's signal. `provoke` brings a write about."""
    target, events = service.folder / path, IN_MODIFY
    if target.suffix == ".json":  # written beside itself and renamed, and then its copy likewise
        target = target.with_name(f".{target.name}{rng.choice(('', '.copy'))}.partial")
        events = rng.choice((IN_MODIFY, IN_CLOSE_WRITE, IN_MOVE_SELF))
    libc = ctypes.CDLL(None)

    def armed():
        if target.suffix == ".partial":
            target.parent.mkdir(exist_ok=True)
            target.touch()
        elif path.startswith("state/log"):  # a folder, which may not have been made yet
            target.mkdir(parents=True, exist_ok=True)
        return libc.inotify_add_watch(watcher.fileno(), bytes(target), events) >= 0

    with os.fdopen(libc.inotify_init1(os.O_CLOEXEC), "rb", buffering=0) as watcher:
        fcntl.fcntl(watcher, fcntl.F_SETOWN, service.pid)
        fcntl.fcntl(watcher, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(watcher, fcntl.F_SETFL, os.O_ASYNC)
        until = time.monotonic() + PATIENCE_S
        while service.process.poll() is None:
            assert time.monotonic() < until, f"{path} was never written"
            if armed() and provoke:
                provoke(fleet, service)
            with contextlib.suppress(subprocess.TimeoutExpired):
                service.process.wait(PROVOKE_EVERY_S if provoke else 0.5)
    assert service.process.returncode == -signal.SIGKILL, f"it ended without writing {path}"
    fleet.start(service)


def _reload(fleet, service):
    service.process.send_signal(signal.SIGHUP)


def _stop(fleet, drone):
    """A stop closes the outbox, which then copies its write-ahead log into the database. The task fills that log."""
    with patient_client(drone) as client:
        client.run("witness", b"bare:last", PATIENCE_S, "local")
    drone.process.terminate()


def _pause_frames(fleet, edge):
    """A drone ships its log only while Wi-Fi is idle, so the frames stop until it is provoked again."""
    fleet.frames_resume_at = time.monotonic() + PROVOKE_EVERY_S + 1


def _install_model(fleet, service):
    arguments = ["model", "install", "--config", service.config, shipped_model("actor.onnx")]
    subprocess.run([sys.executable, "-m", "uav_runtime", *arguments], capture_output=True, timeout=PATIENCE_S)


def _change_roster(fleet, service):
    with fleet.fleet_files:
        add_names(fleet.edge.folder / "credentials" / REVOKED_FILE, {f"retired-{time.monotonic_ns()}"})


def state_damaged(how, fleet, service, rng):
    service.kill()
    state = service.folder / "state"
    if service is fleet.edge:  # what had arrived is set aside as evidence
        shutil.copytree(state, fleet.folder / "evidence" / str(service.pid), ignore=shutil.ignore_patterns("logs"))
    files = [path for path in sorted(state.iterdir()) if path.is_file()] + sorted(service.folder.glob(".*.finds-*"))
    if service is not fleet.edge:
        files += sorted(state.glob("log/*.json*"))[-4:]
    for path in files:
        if rng.random() < 0.7:
            data = path.read_bytes()
            if service is not fleet.edge and ("outbox" in path.name or "finds" in path.name):
                for each in files:
                    if "outbox" in each.name or each == path:
                        fleet.excused |= {tag.decode() for tag in re.findall(rb"find:[\w-]+:\d+", each.read_bytes())}
            path.write_bytes(how(data, rng))
    fleet.start(service)


def _zeroed(data, rng):
    start = rng.choice((0, rng.randrange(len(data) + 1) // 4096 * 4096))
    size = len(data[start : start + rng.choice((4096, len(data)))])
    return data[:start] + bytes(size) + data[start + size :]


def disk_full(fleet, service, rng):
    state = service.folder / "state"
    mount("-o", f"remount,size={shutil.disk_usage(state).used + 16_000_000}", state)
    with (state / "ballast").open("wb", buffering=0) as ballast:
        for _ in range(rng.randrange(10, 25)):
            with contextlib.suppress(OSError):
                while True:
                    ballast.write(bytes(1_000_000))
            time.sleep(0.1)
    (state / "ballast").unlink()
    mount("-o", f"remount,{DISK_SIZE}", state)


def disk_read_only(fleet, service, rng):
    """A file system with files open for writing cannot be remounted, so this is a boot on such a card."""

    def remounted():
        with contextlib.suppress(subprocess.CalledProcessError):  # The page's process takes a moment to follow.
            mount("-o", "remount,ro", service.folder / "state")
            return True

    service.kill()
    wait_for(remounted, "the disk to be free", PATIENCE_S)
    mount("-o", "remount,bind,rw", service.folder / "state")  # or `ip netns exec` would keep a read-only copy
    fleet.start(service)
    time.sleep(rng.uniform(0.5, 1.5))
    mount("-o", "remount,rw", service.folder / "state")


# Strangers.


def _visitor(fleet, kind):
    """A new member of the fleet, beside the edge."""
    with fleet.fleet_files:
        folder = add_drone(fleet.folder, None)
    (folder / "config.toml").write_text("")
    visitor = kind(folder)
    visitor.prefix = fleet.edge.prefix
    host = EDGE_ADDRESS if "namespaces" in fleet.has else "127.0.0.1"
    return visitor, f"{host}:{fleet.bench.edge_port}"


def drone_revoked(fleet, edge, rng):
    lost, address = _visitor(fleet, Drone)
    amend_config(lost.config, {"links": {"wifi": {"edge": address}}, "workloads": WORKLOADS})
    try:
        fleet.start(lost)
        with patient_client(lost) as client:
            assert client.run("witness", b"bare:lost", PATIENCE_S, "wifi").status == "ok"
            with fleet.fleet_files:
                add_names(edge.folder / "credentials" / REVOKED_FILE, {lost.name})
            wait_for(lambda: "wifi.edge" in str(client.status()["faults"]), "its refusal", PATIENCE_S)
            assert client.run("witness", b"bare:lost", 0.5, "wifi").status != "ok", "a revoked drone was served"
        fleet.revoked.add(lost.name)
    finally:
        lost.stop()


def drone_poses_as_edge(fleet, edge, rng):
    impostor, address = _visitor(fleet, partial(Service, "edge"))
    page = f"127.0.0.1:{free_port()}"
    amend_config(impostor.config, {"listen": address, "page": page, "workers": 1, "workloads": WORKLOADS})
    edge.kill()

    def refusals():
        return sum(drone.log.read_text().count("is not this fleet's edge") for drone in fleet.drones)

    before = refusals()
    try:
        fleet.start(impostor)
        wait_for(lambda: refusals() > before, "a drone to refuse it", PATIENCE_S)
    finally:
        impostor.stop()
    assert "joined" not in impostor.log.read_text(), "a drone took another for the edge"
    fleet.start(edge)


LINK = [
    Fault("cut", cut),
    Fault("flapping", flapping),
    Fault("only up", partial(one_way, "send_down")),
    Fault("only down", partial(one_way, "send_up")),
    Fault("reset", reset),
    Fault("new address", new_address, "namespaces"),
]
DEVICE = [
    Fault("modem unplugged", modem_unplugged),
    Fault("autopilot gone", autopilot_gone),
    Fault("autopilot flooding", autopilot_flooding),
    Fault("client vanishes", client_vanishes),
    Fault("client never reads", client_never_reads),
    Fault("client babbles", client_babbles),
]
_PROCESS = [
    Fault("reloaded", reloaded),
    Fault("worker dies", worker_dies),
    Fault("clock jumps", clock_jumps, "libfaketime"),
    Fault("disk full", disk_full, "mounts"),
    Fault("boots in 1970", boots_in_1970, "libfaketime", True),
    Fault("disk read-only", disk_read_only, "mounts", True),
    Fault("state empty", partial(state_damaged, lambda data, rng: b""), fatal=True),
    Fault("state cut short", partial(state_damaged, lambda data, rng: data[: rng.randint(0, len(data))]), fatal=True),
    Fault("state zeroed", partial(state_damaged, _zeroed), fatal=True),
]


def _writes(*kinds):
    return [Fault(f"killed writing {what}", partial(killed_writing, *how), fatal=True) for what, *how in kinds]


DAEMON = _PROCESS + _writes(
    ("its log", "state/log", None),
    ("its outbox", "state/outbox.sqlite-wal", None),
    ("an outbox checkpoint", "state/outbox.sqlite", _stop),
    ("its journal", ".tasks.sock.finds-0", None),
    ("its data usage", "state/lte-usage.json", _reload),
    ("its run times", "state/run-times.json", _reload),
    ("what it learned", "state/learning.json", _reload),
    ("a new model", "state/models/installed.json", _install_model),
    ("its roster", "state/roster.json", _change_roster),
)
EDGE = [
    *_PROCESS,
    *_writes(("results", "state/results.sqlite-wal", None), ("a drone's log", "state/logs/drone-1", _pause_frames)),
    Fault("frozen", frozen),
    Fault("killed", killed, fatal=True),
    Fault("restarted", restarted, fatal=True),
    Fault("drone revoked", drone_revoked),
    Fault("drone poses as edge", drone_poses_as_edge, fatal=True),
]
MODEL = [
    Fault("cut off", partial(taking_a_model, partial(under_way, partial(reset, link="wifi")))),
    Fault("killed", partial(taking_a_model, partial(under_way, killed))),
    Fault("disk full", partial(taking_a_model, partial(under_way, disk_full)), "mounts"),
    Fault("killed switching", partial(taking_a_model, partial(killed_writing, "state/offers/taken.json"))),
]
_BY_PART = {"wifi": LINK, "lte": LINK, "drone": DEVICE, "daemon": DAEMON, "edge": EDGE, "model": MODEL}
FAULTS = {part: [fault._replace(name=f"{part}: {fault.name}") for fault in faults] for part, faults in _BY_PART.items()}
