"""Shared frozen values, errors and statistics."""
