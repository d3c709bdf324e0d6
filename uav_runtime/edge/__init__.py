"""The ground server that runs offloaded tasks."""
