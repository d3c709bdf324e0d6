"""The flight log: a folder of numbered JSON Lines files, each beginning with a `Header`."""
