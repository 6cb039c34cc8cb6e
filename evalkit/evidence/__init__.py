"""Finds citations in documents, and checks them against the files that they name."""
