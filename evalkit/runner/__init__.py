"""Conversations, tool stubs and grading."""
