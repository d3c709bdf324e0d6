"""What the records of a run say, and the forms in which the rest of the report passes that on."""
