"""Keeps each search's records apart from the others'."""
