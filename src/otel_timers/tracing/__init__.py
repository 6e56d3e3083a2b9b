"""Timers as spans: the timeline of chosen calls, the profile of all, and spans back into trees."""
