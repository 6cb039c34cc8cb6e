"""The command line. Each command is a function that calls the workspace, and gives an answer."""
