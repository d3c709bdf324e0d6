"""Decides where each task runs. Pure: it is given events and the time, and returns what to do."""
