"""Runs users' Python code, agents and checks alike, in worker processes."""
