"""Events as tables: what every source of a run has in common, whatever its format."""
