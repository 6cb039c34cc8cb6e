"""Source code in any language."""
