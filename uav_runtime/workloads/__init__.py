"""What a task computes, and the processes that compute it."""
