"""Threads, files, processes and warnings, used so that the host program is not disturbed."""
