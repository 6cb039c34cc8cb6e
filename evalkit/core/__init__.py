"""The values, errors and statistics that every other package shares."""
