"""The reproductions of both papers, and the published methods that the actor is compared with."""
