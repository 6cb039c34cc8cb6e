"""Sets a project up: the starter, or the settings for an agent that exists."""
