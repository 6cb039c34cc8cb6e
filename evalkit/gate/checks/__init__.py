"""The gate's built-in checks."""
