"""Configuration, cases and invariants: files in, values out."""
