"""Spreadsheets, as rows of the text that their user sees."""
