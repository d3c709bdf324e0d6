"""Faults and preflight findings, as `status` and `doctor` show them."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct, frozen=True):
    """One thing that was checked. Scripts may rely on `code`; people read the rest."""

    code: str  # stable and dotted, such as "modem.port"
    level: Literal["ok", "warn", "fail"]
    message: str  # what was seen; for a fault, its cause
    fix: str | None = None
