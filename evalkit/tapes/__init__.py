"""Tapes: recordings of the requests that an agent sends to models, and of their answers."""
