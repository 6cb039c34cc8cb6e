"""The Python API. Its public names are those that `evalkit` itself exports."""
