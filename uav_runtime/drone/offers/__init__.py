"""Follows what the edge offers: fetches it, tries it, and switches to it."""
