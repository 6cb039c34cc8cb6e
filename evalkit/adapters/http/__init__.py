"""An agent that is a web service."""
