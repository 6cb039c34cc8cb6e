"""Checks on the repository itself, and the ratchet that excuses their old findings."""
