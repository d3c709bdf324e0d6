"""Vehicles, missions and cameras, and flying them on the bench."""
