"""How much an upload keeps queued in its radio. The pacer aims at this, and the router bills the time to drain it."""

DEFAULT_MAX_QUEUE_S = 0.1
JITTER_S = 0.025  # a shorter queue would often run dry


def queue_target_s(rtt_s: float, max_queue_s: float = DEFAULT_MAX_QUEUE_S) -> float:
    """Bytes in the queue cannot be called back when an upload stops, so a short path keeps fewer there."""
    return min(max_queue_s / 2, max(rtt_s, JITTER_S))
