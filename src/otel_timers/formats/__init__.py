"""Readers and writers. Every reader yields, and every writer takes, a timers document."""
