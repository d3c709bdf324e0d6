"""Reads what a team has recorded: link traces and flight logs."""
