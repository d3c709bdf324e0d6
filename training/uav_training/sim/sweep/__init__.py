"""The field yardstick: drones that photograph the ground in lanes, and how soon that ground is examined."""
