"""Makes stored runs, adds their trials up, and compares them with a baseline."""
