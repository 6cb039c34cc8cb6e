"""Keeps holdout cases unseen: the one way to run them, the log of their use, and the seal."""
