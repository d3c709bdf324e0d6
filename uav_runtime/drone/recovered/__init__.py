"""A card that is brought to the edge. This runs there, and only ever reads the card."""
