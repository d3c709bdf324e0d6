"""Connections between drones, for averaging critics and sharing the link map."""
