"""Frames over real connections: dialling, listening, and the stream that carries them."""
