"""Writes a new fleet's folders."""

from pathlib import Path

from uav_runtime.address import is_loopback, split_address
from uav_runtime.config import CONFIG_FORMAT
from uav_runtime.errors import UserError
from uav_runtime.fleet.authority import Authority
from uav_runtime.transport.tls import DRONE_ROLE, EDGE_ROLE

DEFAULT_EDGE = "127.0.0.1:7447"
LTE_BUDGET_MB = 5000

_HEADER = f"""\
# Paths are relative to this file. Every key is described in docs/configuration.md.
format = {CONFIG_FORMAT}
"""
_WORKLOADS = """
# "anomaly" is built in. Give the edge and every drone the same table for a workload of your own:
# [workloads.detect]
# model = "yolo11n.onnx"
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
        host = "::" if ":" in host else "0.0.0.0"
    listen = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        authority = Authority.create(folder / "authority")
        authority.issue("edge", EDGE_ROLE, folder / "edge" / "credentials")
        (folder / "edge" / "config.toml").write_text(f'{_HEADER}listen = "{listen}"\n{_WORKLOADS}', "utf-8")
        for name in names:
            authority.issue(name, DRONE_ROLE, folder / name / "credentials")
            (folder / name / "config.toml").write_text(_drone_config(wifi_edge, lte_edge), "utf-8")
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}") from error


def _drone_config(wifi_edge: str | None, lte_edge: str | None) -> str:
    text = f'{_HEADER}socket = "tasks.sock"\nstate_dir = "state"\n'
    if wifi_edge:
        text += _link("wifi", "wlan0", wifi_edge)
    if lte_edge:
        text += _link("lte", "wwan0", lte_edge)
        text += f'budget_mb = {LTE_BUDGET_MB}\nbudget_reset = "month"\n'
        text += '# modem = "/dev/ttyUSB2"  # or "modemmanager", or a HiLink stick\'s URL\n'
    return text + '\n# [mavlink]\n# url = "udpin:127.0.0.1:14551"\n' + _WORKLOADS


def _link(name: str, interface: str, edge: str) -> str:
    unbound = "# " if is_loopback(split_address(edge)[0]) else ""
    return f'\n[links.{name}]\n{unbound}interface = "{interface}"\nedge = "{edge.strip()}"\n'
