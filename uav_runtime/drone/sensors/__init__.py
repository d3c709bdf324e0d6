"""Drivers for the modem, Wi-Fi, power and the autopilot."""
