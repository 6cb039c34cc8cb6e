"""Stands between an agent and its model."""
