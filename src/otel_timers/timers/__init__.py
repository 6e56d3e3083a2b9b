"""The `mlagents_envs.timers` API: open calls, and the stacks of threads and tasks they sit on."""
