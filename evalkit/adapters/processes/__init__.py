"""Child processes that can be given a deadline, and that never outlive evalkit."""
