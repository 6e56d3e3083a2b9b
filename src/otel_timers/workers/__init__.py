"""What passes between a run and the processes that it starts."""
