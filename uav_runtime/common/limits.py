"""The limits that every picture and every workload keeps to."""

MAX_PAYLOAD_BYTES = 64_000_000
MAX_PIXELS = 200_000_000
MAX_OUTPUT_BYTES = 4_000_000
MAX_SIGHTINGS = 5000  # in a result: as many detections as a model may give, and as fit in the head of a frame
# IPv6 promises 1,280 bytes, and this leaves room for a WireGuard tunnel inside that. Headers take 4.3 % of such a
# packet, against 3.5 % of one of 1,500 bytes.
MAX_PACKET_BYTES = 1200


def too_large(size: int) -> str:
    return f"the payload is {size / 1e6:.1f} MB, over the limit of {MAX_PAYLOAD_BYTES // 10**6} MB"


def unusable_file(size: int) -> str | None:
    return too_large(size) if size > MAX_PAYLOAD_BYTES else None if size else "the file is empty"
