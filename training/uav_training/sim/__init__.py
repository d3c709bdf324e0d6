"""The fleet simulator: the daemon's own `Router` and `EdgeQueue`, with simulated clock, sockets and workers."""
