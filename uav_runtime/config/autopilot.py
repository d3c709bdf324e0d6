"""The `[mavlink]` table."""

import re
from pathlib import Path

import msgspec

GCS_SYSTEM_ID = 255  # what ground stations use, and autopilots expect of them, by default
_NETWORK_URL = re.compile(
    r"(?:(udpin|udpout|udpbcast|udp|tcpin|tcp):)?([\w.-]*|\[[0-9a-f:.]+\]):([0-9]{1,5})", re.I | re.A
)
_SERIAL_URL = re.compile(r"(/[^,\0]+)(?:, *([0-9]{1,9}))?")


class Endpoint(msgspec.Struct, frozen=True):
    """What a URL names."""

    kind: str  # "serial", "udpin", "udpout", "udpbcast", "tcp" or "tcpin"
    place: str  # a device or a host
    number: int  # a baud rate or a port


class MavlinkConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where the autopilot is, and which one is ours."""

    url: str
    baud: int = 57600  # the default of ArduPilot's and PX4's telemetry ports
    system_id: int | None = None  # the vehicle's; None: the only vehicle on the link
    component_id: int = 191  # ours; MAVLink gives onboard computers 191 to 194

    def __post_init__(self) -> None:
        if self.system_id == GCS_SYSTEM_ID:
            raise ValueError(
                "system_id 255 belongs to the ground station, and sending under it would mask the failsafe "
                "for a lost ground station. Give the vehicle's id (SYSID_THISMAV or MAV_SYS_ID)"
            )
        if self.system_id is not None and not 1 <= self.system_id <= 254:
            raise ValueError(f"system_id must be from 1 to 254, not {self.system_id}")
        if not 191 <= self.component_id <= 194:
            raise ValueError(f"component_id must be from 191 to 194 (onboard computers), not {self.component_id}")
        endpoint = self.endpoint
        if endpoint.kind == "serial":
            if not 1200 <= endpoint.number <= 12_500_000:
                raise ValueError(f"baud must be from 1200 to 12500000, not {endpoint.number}")
            if _is_other_than_device(Path(endpoint.place)):
                raise ValueError(f"url {self.url!r} names a file or folder, not a serial device")
        elif not 1 <= endpoint.number <= 65535:
            raise ValueError(f"url {self.url!r}: the port must be from 1 to 65535")
        elif not endpoint.place and not endpoint.kind.endswith("in"):
            raise ValueError(f"url {self.url!r} names no host")
        elif endpoint.place and not all(0 < len(label) < 64 for label in endpoint.place.removesuffix(".").split(".")):
            raise ValueError(f"url {self.url!r}: {endpoint.place!r} is not a host name or address")

    @property
    def endpoint(self) -> Endpoint:
        """The URL is parsed here and never reaches mavutil, which would open a file as a log or execute it."""
        url = self.url.strip()
        if match := _SERIAL_URL.fullmatch(url):
            return Endpoint("serial", match[1], int(match[2] or self.baud))
        if match := _NETWORK_URL.fullmatch(url):
            kind = (match[1] or "udp").lower()
            if match[1] or not match[2].lower().startswith(("udp", "tcp")):  # "udpin:14550" lacks its host
                return Endpoint("udpin" if kind == "udp" else kind, match[2].strip("[]"), int(match[3]))
        raise ValueError(
            f"url {self.url!r} is neither a serial device (/dev/ttyAMA0 or /dev/ttyAMA0,921600) "
            "nor udpin:, udpout:, udpbcast:, tcp: or tcpin: followed by HOST:PORT"
        )


def _is_other_than_device(path: Path) -> bool:
    try:
        return path.exists() and not path.is_char_device()
    except OSError:  # the driver reports what stops it from opening the port
        return False
