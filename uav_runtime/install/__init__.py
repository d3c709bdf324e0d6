"""Turns a folder from `init` into a systemd service, and back."""
