"""The drone's radios: a connection to the edge over each, and its data budget."""
