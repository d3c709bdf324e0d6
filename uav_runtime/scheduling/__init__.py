"""Decides which waiting job gets a shared uplink and which run on board. Pure: the caller keeps the clock."""
