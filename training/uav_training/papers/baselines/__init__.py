"""The published methods that `eval` compares the actor with. They need numpy alone."""
