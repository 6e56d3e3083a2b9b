"""What a run produces. Each output turns snapshots into one thing, on a thread of its own."""
