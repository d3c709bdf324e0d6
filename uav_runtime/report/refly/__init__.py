"""Plans missions over the ground that is left, for a pilot to review. Nothing here reaches an aircraft."""
