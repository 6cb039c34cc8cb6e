"""Runs the cases on a scratch copy, with and without a fault."""
