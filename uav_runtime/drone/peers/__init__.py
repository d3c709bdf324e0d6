"""Connections between drones, for averaging critics."""
