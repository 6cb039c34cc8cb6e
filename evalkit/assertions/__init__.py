"""From an assertion and an observation to a verdict, with no I/O."""
