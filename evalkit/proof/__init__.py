"""Shows that the suite can fail: decoys, tampering, probes and mutants."""
