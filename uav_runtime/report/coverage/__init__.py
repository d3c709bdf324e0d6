"""Which ground has been examined: the union of the pictures' footprints, held against the search area."""
