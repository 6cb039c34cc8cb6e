"""Markdown, with the exact place of each part."""
