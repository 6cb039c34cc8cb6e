"""The comparison with a base: every way in which the suite is looser than it was there."""
