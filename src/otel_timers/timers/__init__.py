"""The `mlagents_envs.timers` API. Each call is booked twice: in a tree, and in path statistics."""
