"""One process's run, from import to the shutdown hook."""
