"""What model APIs say: one module for each format."""
