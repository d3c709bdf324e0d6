"""The consensus actor-critic. Pure: the daemon and the simulator both drive it."""
