"""Keeps a search's page up to date as its store grows."""
