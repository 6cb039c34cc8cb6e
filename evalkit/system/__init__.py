"""What evalkit asks of the machine: git, child processes, threads and safe writes."""
