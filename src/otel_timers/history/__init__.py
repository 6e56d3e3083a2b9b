"""The history on disk: a folder beside the timers JSON, with a file for each attempt."""
