"""The readers of the profilers' output files, one module for each format."""
