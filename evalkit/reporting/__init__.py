"""Renders the commands' results: on the terminal, and as JSON, HTML, Markdown, CSV and JUnit.

Outside programs rely on the keys of the JSON: add to them, but change none.
"""
