"""Workloads that the test fleets run."""

import os
import time
import zlib


def checksum(payload):
    return {"size": len(payload), "crc": zlib.crc32(payload)}


def slow(payload):
    time.sleep(0.1)
    return checksum(payload)


def moody(payload):
    if payload == b"raise":
        raise ValueError("no such target")
    if payload == b"hang":
        time.sleep(600)
    if payload == b"die":
        os._exit(3)
    return "fine"


def finder(payload):
    """Finds something in a payload that says so."""
    found = [{"label": payload[:20].decode(), "score": 1.0, "box": [0, 0, 9, 9]}] if payload.startswith(b"find") else []
    return {"detections": found}


def boxer(payload):
    """Finds something in any payload, without decoding it."""
    return {"detections": [{"label": "thing", "box": [10, 20, 30, 40]}]}


def classifier(payload):
    return {"classes": [{"label": "person", "score": 0.9}]}


def echo(payload):
    """A find as large as the payload."""
    return {"detections": [{"label": "large", "mask": bytes(payload).hex()}]}


def imagines(payload):
    """It is slow, and sees one thing more in a payload under 100 kB."""
    time.sleep(0.3)
    boxes = [[100, 100, 140, 140], *[[300, 300, 340, 340]] * (len(payload) < 100_000)]
    return {"detections": [{"label": "thing", "box": box} for box in boxes]}


def held(payload):
    """A finder that waits for as long as the file exists that the payload names between two bars."""
    gate = bytes(payload).split(b"|")[1]
    while os.access(gate, os.F_OK):
        time.sleep(0.02)
    return finder(payload[: payload.index(b"|")]) | checksum(payload)
