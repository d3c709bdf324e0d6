"""What is said over each connection, and when. It does no I/O."""
