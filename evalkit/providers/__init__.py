"""One module for each model API reads it, writes it, and says what it is billed for."""
