"""HOST:PORT, as configs and options spell it."""

import ipaddress
import re


def split_address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().rpartition(":")
    named = all(re.fullmatch(r"[\w-]{1,63}", label, re.A) for label in host.removesuffix(".").split("."))
    if not (named or re.fullmatch(r"\[[0-9a-fA-F:.]+\]", host)) or not re.fullmatch(r"[0-9]{1,5}", port):
        raise ValueError(f"{text!r} is not HOST:PORT (for example 192.0.2.1:7447)")
    if not 0 < int(port) < 65536:
        raise ValueError(f"{text!r}: the port must be from 1 to 65535")
    return host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
