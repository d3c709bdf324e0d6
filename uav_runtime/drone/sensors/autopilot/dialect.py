"""The part of pymavlink's `common` dialect that the daemon speaks. Importing this loads it, so do it on use."""

import gc
import importlib.util
from typing import Any

HEARD = (0, 1, 2, 24, 33, 124, 242, 244)  # message ids
HEARTBEAT, SYS_STATUS, SYSTEM_TIME, GPS, POSITION, GPS2, HOME, INTERVAL = HEARD
_SAID = (HEARTBEAT, 76, 251, 253)  # with COMMAND_LONG, NAMED_VALUE_FLOAT and STATUSTEXT


def _load() -> tuple[Any, dict[int, int]]:
    """The other messages and the prose on every enum take 3 MiB. They go from a copy that nothing else imports."""
    spec = importlib.util.find_spec("pymavlink.dialects.v20.common")
    assert spec and spec.loader
    dialect = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(dialect)
    crc_extra = {kind: message.crc_extra for kind, message in dialect.mavlink_map.items()}
    dialect.enums.clear()
    for name in [name for name in vars(dialect.MAVLink) if name.endswith(("_encode", "_send"))]:
        delattr(dialect.MAVLink, name)
    for kind in crc_extra.keys() - {*HEARD, *_SAID}:
        delattr(dialect, dialect.mavlink_map.pop(kind).__name__)
    gc.collect()  # classes are cycles
    return dialect, crc_extra


mavlink, CRC_EXTRA = _load()  # the second is what checks each frame of the whole dialect, by message id
