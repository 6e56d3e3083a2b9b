"""Getting records out, without the program ever waiting on a network."""
