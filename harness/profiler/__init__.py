"""All that is known of the profiler: its versions, defects, settings, tools and file formats."""
