"""The bench: emulated radios, modem, board and flights around real daemons."""
