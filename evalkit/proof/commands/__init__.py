"""A project's own test command, as the judge of mutants and probes."""
