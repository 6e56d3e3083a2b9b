"""The `mlagents_envs.timers` API. Each call goes into a tree, and into path statistics."""
