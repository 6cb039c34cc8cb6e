"""`evalkit mutate`: faults that are made by machine."""
