"""Frames, TLS and pacing between drone, edge and client."""
