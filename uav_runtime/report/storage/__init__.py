"""The edge's results store: the records, the crops, and what has been decided of them."""
