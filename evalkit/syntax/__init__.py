"""Reads YAML, JSON, sheets, Markdown and source code, and knows the line of each part."""
