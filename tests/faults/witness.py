"""The campaign's workload. Its output could have come from no other picture."""

import zlib

TAG_BYTES = 32


def examine(payload):
    tag = payload[:TAG_BYTES].decode().strip()
    found = [{"label": tag, "score": 1.0, "box": [0, 0, 9, 9]}] if tag.startswith("find") else []
    return {"tag": tag, "crc": zlib.crc32(payload), "detections": found}
