"""The emulated board and radios."""
