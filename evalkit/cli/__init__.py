"""The command line. Each function here declares a command's flags, and calls that command."""
