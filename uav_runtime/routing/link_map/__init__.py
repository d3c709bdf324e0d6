"""The map of where each radio is good, weak or dead, and what it foretells of the path ahead."""
