"""The fleet simulator: the real router, edge queue and turn-keeper, with simulated clock, sockets and workers."""
