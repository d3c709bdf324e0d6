"""Position, height, speed and battery from the autopilot, over MAVLink."""
