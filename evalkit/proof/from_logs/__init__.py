"""Turns what an audit found into cases."""
