"""The `[board]` table, and the profiles that it can name."""

import re

import msgspec


class Profile(msgspec.Struct, frozen=True):
    """What is assumed of a board until it is calibrated."""

    model: str | None  # a pattern for the device tree's model string
    busy_w: float  # added to idle by all cores at the top clock
    source: str


PROFILES = {
    "pi5": Profile(
        r"Raspberry Pi (5|Compute Module 5)",
        4.6,
        "7.9 W in Geekbench (geerlingguy/sbc-reviews#21) less 3.3 W idle (iiab/iiab#4050)",
    ),
    "pi4": Profile(
        r"Raspberry Pi (4|Compute Module 4)", 3.0, "6 W under load less 3 W idle (Raspberry Pi documentation, Pi 4 B)"
    ),
    "zero2w": Profile(r"Raspberry Pi Zero 2", 2.4, "an unconfirmed 3 W peak less 0.6 W idle (CNX Software)"),
    "generic": Profile(None, 4.6, "no figures for this board: those of a Pi 5 are assumed"),
}
_SENSOR = re.compile(r"auto|none|pmic|rapl|ina2[0-9]{2}(@[\w.-]+)?|ina3221(@[\w.-]+)?(:[123])?")


class BoardConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the computer and its radios draw."""

    profile: str = "auto"
    local_w: float | None = None  # if set, a local run costs this times its length, whatever the sensors say
    wifi_w: float = 1.0  # assumed, while bytes are in flight
    lte_w: float = 2.5
    sensor: str = "auto"
    sysfs: str = "/sys"  # any other tree is reported as emulated
    slowdown: float = 1.0  # stretches local runs, to emulate a slower board
    shunt_ohm: float | None = None  # of an INA sensor; None: what the kernel was told

    def __post_init__(self) -> None:
        if self.profile != "auto" and self.profile not in PROFILES:
            raise ValueError(f"profile must be one of auto, {', '.join(PROFILES)}, not {self.profile!r}")
        for name in ("local_w", "wifi_w", "lte_w"):
            watts = getattr(self, name)
            if watts is not None and not 0 < watts <= 500:
                raise ValueError(f"{name} must be above 0 and at most 500 watts, not {watts}")
        if not _SENSOR.fullmatch(self.sensor):
            raise ValueError(
                "sensor must be auto, none, pmic, rapl or a hwmon chip such as ina226, ina226@1-0041 (at that "
                f"I2C address) or ina3221:2 (that channel), not {self.sensor!r}"
            )
        if self.shunt_ohm is not None and not 0.0001 <= self.shunt_ohm <= 1:
            raise ValueError(f"shunt_ohm must be from 0.0001 to 1 ohm (R100 is 0.1), not {self.shunt_ohm}")
        if not 1 <= self.slowdown <= 1000:
            raise ValueError(f"slowdown must be from 1 to 1000, not {self.slowdown}")
