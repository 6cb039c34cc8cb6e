"""`evalkit probe`: decoys, and faults that were written down on purpose."""
