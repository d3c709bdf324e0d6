"""Writes a fleet's folders."""

import itertools
from pathlib import Path
from typing import Any

import tomlkit

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import CONFIG_FORMAT
from uav_runtime.install.fleet.authority import Authority
from uav_runtime.system.address import is_loopback, join_address, split_address
from uav_runtime.system.name_lists import ISSUED_FILE, add_names, read_names
from uav_runtime.system.tls import DRONE_ROLE, EDGE_ROLE
from uav_runtime.system.tomlfile import read_toml

DEFAULT_EDGE = "127.0.0.1:7447"
LTE_BUDGET_MB = 5000
MAX_NAME_BYTES = 64  # the most that a certificate's common name holds

_HEADER = f"""\
# Paths are relative to this file. Every key is described in docs/flying/configuration.md.
format = {CONFIG_FORMAT}
"""
_CAMERA = """
# Without this table, finds are marked at the drone and coverage is unknown. See docs/flying/camera.md.
# [camera]
# hfov_deg = 66           # across the picture's width
# pitch_deg = -90         # straight down
# source = "/dev/video0"  # or a stream's URL; leave it out for a camera that saves files
"""
_EDGE_WORKLOADS = """
# "anomaly" is built in. The drones take it and any model from here, on a reload. See docs/flying/fleet.md.
# [workloads.detect]
# model = "yolo11n.onnx"
# deadline_s = 1.0
"""
_DRONE_WORKLOADS = """
# Models and their settings come from the edge. A table here gives this aircraft's own, and lets [watch] name one.
# [workloads.detect]
# deadline_s = 1.0
"""


def create_fleet(folder: Path, drones: int, wifi_edge: str | None = None, lte_edge: str | None = None) -> None:
    """With no address, edge and drones run together on this machine."""
    if not wifi_edge and not lte_edge:
        wifi_edge = lte_edge = DEFAULT_EDGE
    names = [f"drone-{number}" for number in range(1, drones + 1)]
    try:
        addresses = [split_address(address) for address in (wifi_edge, lte_edge) if address]
    except ValueError as error:
        raise UserError(str(error)) from error
    for name in ("authority", "edge", *names):
        if (folder / name).exists():
            raise UserError(f"{folder / name} already exists, and init overwrites nothing: choose another folder")
    host, port = addresses[0]
    if not all(is_loopback(each) for each, _ in addresses):
        host = "::" if any(":" in each for each, _ in addresses) else "0.0.0.0"  # "::" takes IPv4 too
    listen = join_address(host, port)
    together = wifi_edge and is_loopback(host) and port + drones < 65536
    peers = [f"127.0.0.1:{port + number}" for number in range(1, drones + 1)] if together and drones > 1 else []
    try:
        authority = Authority.create(folder / "authority")
        authority.issue("edge", EDGE_ROLE, folder / "edge" / "credentials")
        (folder / "edge" / "config.toml").write_text(f'{_HEADER}listen = "{listen}"\n{_EDGE_WORKLOADS}', "utf-8")
        for holder in ("authority", "edge/credentials"):
            add_names(folder / holder / ISSUED_FILE, set(names))
        for index, name in enumerate(names):
            authority.issue(name, DRONE_ROLE, folder / name / "credentials")
            text = _drone_config(wifi_edge, lte_edge, peers[index] if peers else None, peers)
            (folder / name / "config.toml").write_text(text, "utf-8")
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}") from error


def add_drone(folder: Path, name: str | None) -> Path:
    """Write a new drone's folder, with the config of the fleet's newest drone. A name is never given out twice."""
    authority, issued_file = Authority.load(folder / "authority"), folder / "authority" / ISSUED_FILE
    issued = read_names(issued_file)
    taken = {each.casefold() for each in issued} | {path.name.casefold() for path in folder.iterdir()}
    name = name or next(each for number in itertools.count(len(issued) + 1) if (each := f"drone-{number}") not in taken)
    fits_folder = name[0] != "." and not {"/", "\\"} & set(name)
    fits_list = name.isprintable() and name == name.strip() and name[0] != "#"
    if not (fits_folder and fits_list and len(name.encode()) <= MAX_NAME_BYTES):
        raise UserError(
            f"{name!r} cannot be a drone's name: use up to 64 bytes, no slash, and no leading dot, # or space"
        )
    if name.casefold() in taken:
        raise UserError(f"the name {name!r} has been used in this fleet: choose another")
    configs = [config for each in issued if (config := folder / each / "config.toml").is_file()]
    if not configs:
        raise UserError(f"{folder} has no drone's folder left to copy a config.toml from")
    try:
        text = _config_for_another(max(configs, key=lambda config: config.stat().st_mtime_ns))
        add_names(issued_file, {name})
        if (folder / "edge/credentials").is_dir():
            add_names(folder / "edge/credentials" / ISSUED_FILE, issued | {name})
        authority.issue(name, DRONE_ROLE, folder / name / "credentials")
        (folder / name / "config.toml").write_bytes(text.encode())
    except OSError as error:
        raise UserError(f"cannot use {error.filename}: {error.strerror}") from error
    return folder / name


def _config_for_another(config: Path) -> str:
    """A drone's config without its loopback port for peers, which only one drone on a machine can have.

    The new drone follows the edge, unless that one says that it does not.
    """
    learning = read_toml(config).get("learning")
    document: Any = tomlkit.parse(config.read_bytes().decode("utf-8-sig"))
    if isinstance(learning, dict) and str(learning.get("listen")).startswith("127."):
        del document["learning"]["listen"]
    text = tomlkit.dumps(document)
    return text if "follow_edge" in document else "follow_edge = true" + ("\r\n" if "\r\n" in text else "\n") + text


def _drone_config(wifi_edge: str | None, lte_edge: str | None, listen: str | None, peers: list[str]) -> str:
    text = f'{_HEADER}socket = "tasks.sock"\nstate_dir = "state"\n'
    text += "follow_edge = true  # take the edge's workloads and actor\n"
    if wifi_edge:
        text += _link("wifi", "wlan0", wifi_edge)
    if lte_edge:
        text += _link("lte", "wwan0", lte_edge)
        text += f'budget_mb = {LTE_BUDGET_MB}\nbudget_reset = "month"\n'
        text += '# modem = "/dev/uav-modem"  # or "modemmanager", or a HiLink stick\'s URL\n'
    text += "\n[learning]\ninterval_s = 3.0\n"
    if listen:
        text += tomlkit.dumps({"listen": listen, "peers": [peer for peer in peers if peer != listen]})
    return text + '\n# [mavlink]\n# url = "udpin:127.0.0.1:14551"\n' + _CAMERA + _DRONE_WORKLOADS


def _link(name: str, interface: str, edge: str) -> str:
    unbound = "# " if is_loopback(split_address(edge)[0]) else ""
    return f'\n[links.{name}]\n{unbound}interface = "{interface}"\nedge = "{edge.strip()}"\n'
