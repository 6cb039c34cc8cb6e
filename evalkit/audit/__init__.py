"""Checks the invariants on recorded conversations, and turns what it finds into cases."""
