"""The limits that every picture and every workload keeps to."""

MAX_PAYLOAD_BYTES = 64_000_000
MAX_PIXELS = 200_000_000
MAX_OUTPUT_BYTES = 4_000_000


def too_large(size: int) -> str:
    return f"the payload is {size / 1e6:.1f} MB, over the limit of {MAX_PAYLOAD_BYTES // 10**6} MB"
