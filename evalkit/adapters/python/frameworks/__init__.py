"""Holds conversations with the own objects of agent frameworks, in the agent's Python."""
