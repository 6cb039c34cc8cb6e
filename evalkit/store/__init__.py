"""Reads and writes what evalkit keeps under the reports folder. Nothing here runs an agent."""
