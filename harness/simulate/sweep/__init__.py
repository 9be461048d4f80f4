"""The fault sweep, which generates a fault for every combination of file, table, column and edit in a run."""
