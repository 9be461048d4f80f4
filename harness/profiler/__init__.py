"""What the harness knows about the profiler: its versions, known defects, settings, tools and file formats."""
