"""One class for each kind of assertion. Kinds that share a matcher share a module."""
