"""Each result, on the terminal."""
