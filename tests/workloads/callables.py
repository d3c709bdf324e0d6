"""Workloads for the pool's tests."""

import os
import re
import sys
import time
import zlib
from pathlib import Path


def act(payload):
    verb, _, argument = payload.partition(b" ")
    if verb == b"raise":
        raise ValueError("no good")
    if verb == b"exit":
        sys.exit(3)
    if verb == b"die":
        os._exit(7)
    if verb == b"hang":  # holding the GIL
        Path(argument.decode()).touch()
        re.fullmatch("(a+)+", "a" * 80 + "b")
    if verb == b"sleep":
        time.sleep(float(argument))
    if verb == b"print":
        print("chatter", sys.stdin.read())
    if verb == b"big":
        return "x" * 3_000_000
    return [type(payload).__name__, zlib.crc32(payload)]


def one_find(payload):
    return {"detections": ({"label": "person", "box": (1, 1, 5, 5)},)}
