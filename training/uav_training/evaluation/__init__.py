"""Compares policies on the same flights, and shows the result."""
