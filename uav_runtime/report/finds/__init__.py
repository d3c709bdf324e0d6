"""A find is the sightings of one object. These modules tell which those are, and give each find its number."""
