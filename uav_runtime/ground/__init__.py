"""Places, and the times at which pictures were taken of them. Pure."""
