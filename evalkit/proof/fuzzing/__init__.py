"""Searches for the shortest conversation that breaks an invariant."""
