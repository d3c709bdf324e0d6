"""Fuzzes the parsers that this project wrote."""
