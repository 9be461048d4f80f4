"""Matches the checks' findings with the profiler's known defects, so that no check has to handle a defect itself."""
