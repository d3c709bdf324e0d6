"""Workloads that stand in for a detector. Their output could have come from no other picture."""

import time
import zlib
from pathlib import Path

TAG_BYTES = 32
SLOW_S = 0.1


def _table(function):
    return {"call": f"{__name__}:{function}", "path": str(Path(__file__).parents[1])}


WORKLOADS = {"witness": _table("witness")}
SLOW_WORKLOADS = {"slow": _table("slow")}


def witness(payload):
    """A picture begins with its tag. If the tag begins with "find", something is detected in it."""
    tag = payload[:TAG_BYTES].decode(errors="replace").strip()
    found = [{"label": tag, "score": 1.0, "box": [0, 0, 9, 9]}] if tag.startswith("find") else []
    return {"tag": tag, "crc": zlib.crc32(payload), "detections": found}


def slow(payload):
    time.sleep(SLOW_S)
    return witness(payload)


def endless(payload):
    time.sleep(86_400)
