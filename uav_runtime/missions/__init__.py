"""Missions, and the files in which ground stations keep them. The daemon never sends one."""
