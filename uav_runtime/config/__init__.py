"""The config files of a drone and of the edge."""
