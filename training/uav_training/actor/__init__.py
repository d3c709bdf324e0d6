"""Trains and exports the actor."""
