"""Turns a spreadsheet's rows into cases."""
