"""Carries results and flight logs from the drone to the edge, through outages and reboots."""
