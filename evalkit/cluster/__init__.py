"""Spreads trials and mutants over a Dask cluster."""
