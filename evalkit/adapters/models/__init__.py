"""Adapters for which a prompt file and a model are the agent."""
