"""The few types and limits that every other part shares."""
