"""The model APIs: one module for each, which reads it, writes it, and says what it is
billed for.
"""
