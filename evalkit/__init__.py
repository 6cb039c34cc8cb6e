"""A test harness for LLM agents that also proves its tests can fail."""
