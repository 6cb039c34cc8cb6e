"""Conversations, tool stubs, grading and the run store."""
