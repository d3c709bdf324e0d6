"""The forms in which finds and gaps reach a team: positions as text, files, and ATAK."""
