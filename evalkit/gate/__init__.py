"""Runs the checks that decide on delivery, and keeps the receipt."""
