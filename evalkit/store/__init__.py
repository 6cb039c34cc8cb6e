"""Stored runs, baselines and the seal on holdout."""
