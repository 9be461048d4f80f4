"""Matches what the checks found with the profiler's known defects. No check knows of any."""
