"""Makes mutants: small faults in code and prompts, written by machine. Nothing here runs them."""
