"""Shows that assertions can fail by editing what was observed, with no call to the agent."""
