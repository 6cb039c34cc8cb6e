"""What the kinds make their edits from. Only proving a suite imports this."""
