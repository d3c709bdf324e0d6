"""Survey cameras: a watched folder as the queue of pictures."""
