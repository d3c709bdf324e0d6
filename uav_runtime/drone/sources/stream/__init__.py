"""The camera's stream. Only `reader.py`, `opening.py` and `recent_frames.py` load PyAV, in a process of their own."""
