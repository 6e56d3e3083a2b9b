"""One process's run, from import to the shutdown hook. `process` owns all that is process-wide."""
