"""Sets up a fleet on the ground: credentials and config folders."""
